#!/bin/sh
# Checks the bytes of every backend of this machine, runs the benchmark, and writes camwarp-report.txt here.
# Usage: run [--benchmark_filter=REGEX ...]. $CAMWARP_KIT_EMULATOR, such as qemu-aarch64, starts the programs if set.
set -u
kit=$(cd "$(dirname "$0")" && pwd)
report=camwarp-report.txt

launch() {
  program=$1
  shift
  ${CAMWARP_KIT_EMULATOR:-} "$loader" --library-path "$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" \
    "$kit/bin/$program" "$@"
}

# A GPU's driver may need this machine's own libraries, so the kit's spares are used only where those are too old.
choose_libraries() {
  own_loader=$(echo "$kit"/spare/c/ld-linux*)
  for spares in "" opencl c++ "c++ opencl" "c c++" "c c++ opencl"; do
    libraries=$kit/lib
    for spare in $spares; do libraries=$libraries:$kit/spare/$spare; done
    case $spares in
      "c "*) loader=$own_loader ;;
      *) loader=/lib64/${own_loader##*/} && [ -e "$loader" ] || loader=/lib/${own_loader##*/} ;;
    esac
    (export LD_BIND_NOW=1 && launch camwarp --version && launch camwarp_bench --help) >/dev/null 2>&1 && return
  done
  echo "This kit does not start on this $(uname -m) machine:" >&2
  launch camwarp --version
  exit 2
}

describe_machine() {
  uname -srm
  sed -n 's/^PRETTY_NAME=//p' /etc/os-release
  [ ! -r /proc/device-tree/model ] || { tr -d '\0' </proc/device-tree/model && echo; }
  grep -E '^(model name|CPU implementer|CPU part|Features|flags)' /proc/cpuinfo | sort | uniq -c
  grep MemTotal /proc/meminfo
  cat /sys/devices/system/cpu/cpufreq/policy*/scaling_governor /sys/devices/system/cpu/cpufreq/policy*/scaling_max_freq
  echo "Load: $(cat /proc/loadavg)"
  echo "Spare libraries used: ${spares:-none}"
} 2>/dev/null

# Both steps run whatever the first one finds.
check_and_time() {
  failed=
  printf '== Machine\n'
  describe_machine
  printf '\n== Bytes\n'
  launch camwarp selftest || failed="$failed selftest"
  printf '\n== Speed (this takes some minutes)\n'
  launch camwarp_bench "$@" || failed="$failed benchmark"
  printf '\n== Result: %s\n' "${failed:+FAILED:}${failed:-passed}"
}

choose_libraries
: >"$report" || exit 2
check_and_time "$@" 2>&1 | tee "$report"
echo "The report is $PWD/$report."
grep -q '^== Result: passed$' "$report"
