"""Builds camwarp. `scons -h` lists the targets and settings."""

import functools
import os
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

from SCons.Script import ARGUMENTS, COMMAND_LINE_TARGETS, Alias, Default, Environment, Help, SConsignFile, SetOption

from tools.build import install, layout, python, variants

Help(
    """
scons [TARGET...] [variant=NAME] [werror=1] [debug=1]

Targets   (default) camwarpd and camwarp; bridges; examples; tests; bench; kit; python; all; compile_commands
          install [bridges] [prefix=/usr/local] [DESTDIR=DIR]; deb (into dist/); fuzzers (with variant=fuzz)
variant   release (into build/), or asan, tsan, aarch64, fuzz (into build/NAME/)
werror=1  warnings are errors
debug=1   with debug information
join=0    compile each source alone: slower from scratch, quicker after an edit
flags=    more flags for the compiler, which is $CXX
build=    a folder in the checkout to use in place of build/
python=   the interpreter to build the package in build/python/ for
"""
)

variant = variants.by_name(ARGUMENTS.get("variant", "release"))
if sys.maxsize < 2**32:
    sys.exit("camwarp needs a 64-bit system, x86-64 or aarch64. On a Raspberry Pi, install the 64-bit OS.")
build = ARGUMENTS.get("build", "build")
out = build if variant.name == "release" else f"{build}/{variant.name}"
SetOption("num_jobs", os.cpu_count())
SConsignFile(f"{out}/.sconsign")

env = Environment(
    ENV=os.environ,
    tools=["g++", "gnulink", "ar", "compilation_db", "install"],
    CPPPATH=["#", f"#{build}/gen"],
    CPPDEFINES=[("CAMWARP_VERSION", f'\\"{layout.VERSION}\\"')],
    # Maps are the same on every machine only if each floating-point operation is rounded on its own.
    CXXFLAGS=["-std=c++20", "-ffp-contract=off", "-fno-math-errno", "-DEIGEN_DONT_VECTORIZE", "-fPIC", "-pthread"],
    CCFLAGS=["-fvisibility=hidden", "-Wall", "-Wextra", "-Wshadow", "-Wno-missing-field-initializers", "-Wno-psabi"],
    LINKFLAGS=["-pthread", "-Wl,--as-needed"],
    CXXCOMSTR="compile $SOURCE",
    ARCOMSTR="archive $TARGET",
    RANLIBCOM="",
    ARFLAGS="rcs",
    INSTALLSTR="copy $SOURCE",
    LINKCOMSTR="link $TARGET",
)
variant.configure(env)
if ARGUMENTS.get("werror") == "1":
    env.Append(CCFLAGS=["-Werror"])
if ARGUMENTS.get("debug") == "1":
    env.Append(CCFLAGS=["-g"])


@functools.cache  # Each call would add an entry to compile_commands.json, and clang-tidy checks every entry.
def object_of(unit, sources, flags):
    if len(sources) == 1:
        unit, source = sources[0], f"#{sources[0]}"
    else:
        names = env.Value([str(source) for source in sources])
        source = env.Command(f"#{out}/joined/{unit}", names, env.Action(layout.join_sources, None))
        Alias("generated", source)
        flags = [*flags, *layout.JOINED_FLAGS]
    flags = [*layout.flags_for(unit, variant.machine), *flags, *shlex.split(ARGUMENTS.get("flags", ""))]
    return env.Object(f"#{out}/obj/{unit.with_suffix('.o')}", source, CCFLAGS=[*env["CCFLAGS"], *flags])


def objects(sources, flags=()):
    units = {source: [source] for source in sources} if ARGUMENTS.get("join") == "0" else layout.by_unit(sources)
    return [object_of(unit, tuple(members), tuple(flags)) for unit, members in units.items()]


def program(name, sources, libraries):
    return env.Program(f"#{out}/bin/{name}", objects(sources), LIBS=libraries)


generated = []
for schema in layout.schemas():
    header, source = f"{build}/gen/{schema}.h", f"{build}/gen/{schema}.c++"
    env.Command([header, source], str(schema), f"capnp compile -oc++:{build}/gen $SOURCE")
    generated.append(Path(source))
Alias("generated", [str(source) for source in generated])
for kernel in layout.opencl_kernels():
    Alias("generated", env.Command(f"{build}/gen/{kernel}.inc", str(kernel), layout.embed_as_string))


def archive(name, sources):
    return env.Library(f"{out}/lib/{name}", objects(sources))


def room(*folders):
    return layout.sources_for(variant.machine, *folders)


# Each list links a program that uses these rooms and those below them.
common = [archive("camwarp_common", room("common")), *layout.COMMON_LIBRARIES]
kernels = [archive("camwarp_transforms", room("transforms")), *layout.KERNEL_LIBRARIES]
bus_sources = room("msgs") + [source for source in generated if "msgs" in source.parts]
bus = [archive("camwarp_msgs", bus_sources), *layout.BUS_LIBRARIES]
pipeline = [archive("camwarp_pipeline", room(*layout.PIPELINE_ROOMS)), *layout.PIPELINE_LIBRARIES]
daemon_sources = room(*layout.DAEMON_ROOMS) + [source for source in generated if source not in bus_sources]
core = [archive("camwarp_daemon", daemon_sources), *layout.DAEMON_LIBRARIES, *pipeline, *bus, *kernels, *common]
media = [archive("camwarp_media", room(*layout.MEDIA_ROOMS)), *layout.MEDIA_LIBRARIES, *core]
libraries = SimpleNamespace(bus=bus + common, kernels=kernels + common, core=core, media=media)

product = [
    program("camwarpd", [layout.DAEMON_MAIN], core),
    program("camwarp", room("tools/cli", "selfdrive/bridges/capture"), media),
]
env.SConscript("selfdrive/bridges/SConscript", exports=["env", "out", "objects", "libraries", "program"])
examples = [program(source.stem, [source], core) for source in layout.sources_in("tools/examples")]

# The kernels' tests link only the rooms that they need, which keeps their sanitizer and ARM builds short.
tested = {"transforms": libraries.kernels, "msgs": libraries.bus, "common": common}
tests = [
    program(f"{name}_test", sources, [*tested.get(name, media), "gmock", "gtest_main", "gtest"])
    for name in layout.ROOMS
    if (
        sources := [
            source for source in room(f"tests/{name}") if "bridges" not in source.parts or source.stem.endswith("_test")
        ]
    )
]
tests += [program(source.stem, [source], core) for source in layout.sources_in("tests/programs")]
tests += [
    env.Program(f"{out}/lib/test_{driver}.so", objects(layout.sources_in(f"tests/{driver}")), LINKFLAGS=["-shared"])
    for driver in (folder.name for folder in Path("tests").glob("*_driver"))
]

opencv, opencv_peer = variants.opencv_prefix(), Path("tools/bench/warp/opencv_peer.cc")
bench_objects = objects([source for source in layout.sources_in("tools/bench/warp") if source != opencv_peer])
bench_objects += objects([Path("tests/transforms/named_cases.cc")])
bench_libraries = [*libraries.kernels, "benchmark", "yuv"]
bench = env.Program(
    f"{out}/bin/camwarp_bench",
    bench_objects + objects([opencv_peer], [f"-isystem{folder}" for folder in opencv.glob("include/opencv?")]),
    LIBS=[*bench_libraries, "opencv_imgproc", "opencv_core"],
    LIBPATH=[str(opencv / "lib")],
    RPATH=[str(opencv / "lib")],
)
# For tools/kit: a camwarp with only selftest, and the benchmark without OpenCV.
if "kit" in COMMAND_LINE_TARGETS:
    selftest = [objects([Path(f"tools/cli/{name}.cc")]) for name in ("main", "selftest")]
    Alias("kit", env.Program(f"{out}/bin/kit/camwarp", selftest, LIBS=[*pipeline, *bus, *kernels, *common]))
    Alias("kit", env.Program(f"{out}/bin/kit/camwarp_bench", bench_objects, LIBS=bench_libraries))
latency = program("camwarp_latency", layout.sources_in("tools/bench/latency"), core)

fuzzers = [program(source.stem, [source], media) for source in layout.sources_in("tests/fuzz")]


def shared_library(name, sources, libraries):
    soname = f"lib{name}.so.{install.ABI_VERSION}"
    flags = [*env["LINKFLAGS"], "-shared", f"-Wl,-soname,{soname},--no-undefined"]
    return env.Program(f"{out}/lib/{soname}", objects(sources), LIBS=libraries, LINKFLAGS=flags, PROGSUFFIX="")


public_common = [source for source in room("common") if source.with_suffix(".h") in install.public_headers()]
shared = shared_library("camwarp-bus", public_common + bus_sources, [*layout.BUS_LIBRARIES, *common])
shared += shared_library(
    "camwarp",
    room("transforms", *layout.PIPELINE_ROOMS),
    [shared[0], *layout.PIPELINE_LIBRARIES, *layout.KERNEL_LIBRARIES, *common],
)


def installer(name, targets, action):
    files = [Path(str(target)) for target in env.Flatten(targets)]
    env.AlwaysBuild(Alias(name, targets, env.Action(lambda **_: action(Path(out), files), name)))


bridges = [f"{out}/bin/camwarp-ros", f"{out}/lib/gstreamer-1.0/libgstcamwarp.so"]
prefix, destdir = ARGUMENTS.get("prefix", "/usr/local"), ARGUMENTS.get("DESTDIR", os.environ.get("DESTDIR", ""))
installed = [product, shared, bridges if "bridges" in COMMAND_LINE_TARGETS else []]
installer("install", installed, functools.partial(install.install, prefix=prefix, destdir=destdir))
installer("deb", [product, shared, bridges], functools.partial(install.make_debs, folder=Path("dist")))

executable = ARGUMENTS.get("python", python.default_executable())
if interpreter := python.probe(executable):
    runtime = env.Object(
        f"{out}/obj/nanobind.o", str(interpreter.nanobind / "src/nb_combined.cpp"), CCFLAGS=["-O2", *interpreter.flags]
    )
    bindings = objects(layout.sources_in("tools/python"), ["-O1", *interpreter.flags])
    Alias("objects", bindings)
    extension = env.Program(
        f"{out}/python/camwarp/_native{interpreter.suffix}",
        [bindings, runtime],
        LIBS=media,
        LINKFLAGS=[*env["LINKFLAGS"], "-shared", "-Wl,--exclude-libs,ALL"],
    )
    Alias("python", [extension, env.Install(f"{out}/python/camwarp", [str(file) for file in python.package_files()])])
else:
    advice = f"{executable} lacks nanobind. Run tools/setup test, or name another with python=."
    env.AlwaysBuild(Alias("python", [], env.Action(lambda **_: sys.exit(advice), "python")))

Default(product)
Alias("fuzzers", fuzzers)
Alias("examples", examples)
Alias("tests", tests)
Alias("bench", [bench, latency, product[0]])
Alias(
    "objects",
    objects(
        room(
            "common",
            "transforms",
            *layout.PIPELINE_ROOMS,
            *layout.DAEMON_ROOMS,
            *layout.MEDIA_ROOMS,
            "msgs",
            "tools/cli",
        )
        + generated
    ),
)
Alias("all", [product, shared, examples, "bridges", "tests", "bench", "python"])
Alias("compile_commands", [env.CompilationDatabase(f"{out}/compile_commands.json"), "generated"])
