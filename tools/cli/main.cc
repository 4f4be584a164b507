#include <algorithm>
#include <cstdio>
#include <map>

#include "common/error.h"
#include "tools/cli/command.h"

namespace camwarp {
namespace {

std::map<std::string_view, const Command*>& commands() {
  static std::map<std::string_view, const Command*> by_name;
  return by_name;
}

void print_usage(std::FILE* stream) {
  fmt::print(stream, "Usage: camwarp [--bus DIR] COMMAND [OPTIONS]\n\n");
  for (const auto& [name, command] : commands()) fmt::print(stream, "  {:<11}{}\n", name, command->summary);
  fmt::print(stream, "\n`camwarp COMMAND --help` lists a command's options.\n");
}

// `camwarp --bus DIR COMMAND` becomes `camwarp COMMAND --bus DIR`.
void put_command_first(int argc, char** argv) {
  const std::string_view first = argc > 1 ? argv[1] : "";
  const int words = first == "--bus" ? 2 : first.starts_with("--bus=") ? 1 : 0;
  if (words > 0 && argc <= 1 + words) refuse("give a directory and a command, as in `camwarp --bus DIR status`");
  if (words > 0) std::rotate(argv + 1, argv + 1 + words, argv + 2 + words);
}

int dispatch(int argc, char** argv) {
  put_command_first(argc, argv);
  const std::string_view word = argc > 1 ? argv[1] : "";
  if (word.empty()) {
    print_usage(stderr);
    return 2;
  }
  if (word == "--help" || word == "-h" || word == "help") {
    print_usage(stdout);
    return 0;
  }
  if (word == "--version") {
    fmt::print("camwarp {}\n", CAMWARP_VERSION);
    return 0;
  }
  const auto found = commands().find(word);
  if (found == commands().end()) refuse("there is no command \"{}\". See `camwarp --help`.", word);
  return found->second->run(argc - 1, argv + 1);
}

}  // namespace

Command::Command(std::string_view command_name, std::string_view command_summary, int (*command_run)(int, char**))
    : name(command_name), summary(command_summary), run(command_run) {
  commands().emplace(name, this);
}

}  // namespace camwarp

int main(int argc, char** argv) {
  return camwarp::run_main("camwarp", [&] { return camwarp::dispatch(argc, argv); });
}
