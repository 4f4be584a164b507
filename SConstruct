"""Builds camwarp. `scons -h` lists the targets and settings."""

import functools
import os
import sys
from pathlib import Path
from types import SimpleNamespace

from SCons.Script import ARGUMENTS, Alias, Default, Environment, Help, SConsignFile, SetOption

from tools.build import install, layout, python, variants

Help(
    """
scons [TARGET...] [variant=NAME] [werror=1] [debug=1]

Targets   (default) camwarpd and camwarp; examples; tests; bench; python; all; compile_commands
          install [prefix=/usr/local] [DESTDIR=DIR]; deb (into dist/); fuzzers (with variant=fuzz)
variant   release (into build/), or asan, tsan, aarch64, fuzz (into build/NAME/)
werror=1  warnings are errors
debug=1   with debug information
python=   the interpreter to build the package in build/python/ for
"""
)

variant = variants.by_name(ARGUMENTS.get("variant", "release"))
out = variant.build_dir
SetOption("num_jobs", os.cpu_count())
SConsignFile(f"{out}/.sconsign")

env = Environment(
    ENV=os.environ,
    tools=["g++", "gnulink", "ar", "compilation_db", "install"],
    CPPPATH=["#", "#build/gen"],
    CPPDEFINES=[("CAMWARP_VERSION", f'\\"{layout.VERSION}\\"')],
    # Maps are the same on every machine only if each floating-point operation is rounded on its own.
    CXXFLAGS=["-std=c++20", "-ffp-contract=off", "-fno-math-errno", "-DEIGEN_DONT_VECTORIZE", "-fPIC", "-pthread"],
    CCFLAGS=["-Wall", "-Wextra", "-Wshadow", "-Wno-missing-field-initializers", "-Wno-psabi"],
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
def object_of(source, flags):
    return env.Object(
        f"#{out}/obj/{source.with_suffix('.o')}",
        f"#{source}",
        CCFLAGS=[*env["CCFLAGS"], *layout.flags_for(source, variant.machine), *flags],
    )


def objects(sources, flags=()):
    return [object_of(source, tuple(flags)) for source in sources]


def program(name, sources, libraries):
    return env.Program(f"#{out}/bin/{name}", objects(sources), LIBS=libraries)


generated = []
for schema in layout.schemas():
    header, source = f"build/gen/{schema}.h", f"build/gen/{schema}.c++"
    env.Command([header, source], str(schema), "capnp compile -oc++:build/gen $SOURCE")
    generated.append(Path(source))
Alias("generated", [str(source) for source in generated])
for kernel in layout.opencl_kernels():
    Alias("generated", env.Command(f"build/gen/{kernel}.inc", str(kernel), layout.embed_as_string))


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
if Path("selfdrive/bridges/SConscript").exists():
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

opencv = variants.opencv_prefix()
bench = env.Program(
    f"{out}/bin/camwarp_bench",
    objects(layout.sources_in("tools/bench/warp"), [f"-isystem{folder}" for folder in opencv.glob("include/opencv?")]),
    LIBS=[*libraries.kernels, "benchmark", "opencv_imgproc", "opencv_core"],
    LIBPATH=[str(opencv / "lib")],
    RPATH=[str(opencv / "lib")],
)
latency = program("camwarp_latency", layout.sources_in("tools/bench/latency"), core)

fuzzers = [program(source.stem, [source], media) for source in layout.sources_in("tests/fuzz")]

shared = env.Program(
    f"{out}/lib/{install.SONAME}",
    objects(room("common", "transforms", *layout.PIPELINE_ROOMS) + bus_sources),
    LIBS=[name for name in core if isinstance(name, str)],
    LINKFLAGS=[*env["LINKFLAGS"], "-shared", f"-Wl,-soname,{install.SONAME},--no-undefined"],
)
built = install.Built([Path(str(target[0])) for target in product], Path(str(shared[0])))
prefix, destdir = ARGUMENTS.get("prefix", "/usr/local"), ARGUMENTS.get("DESTDIR", os.environ.get("DESTDIR", ""))
for name, action in {
    "install": lambda **_: install.install(built, prefix, destdir),
    "deb": lambda **_: install.make_deb(built, Path("dist")),
}.items():
    env.AlwaysBuild(Alias(name, [product, shared], env.Action(action, name)))

executable = ARGUMENTS.get("python", python.default_executable())
if interpreter := python.probe(executable):
    runtime = env.Object(
        f"{out}/obj/nanobind.o", str(interpreter.nanobind / "src/nb_combined.cpp"), CCFLAGS=["-O2", *interpreter.flags]
    )
    extension = env.Program(
        f"{out}/python/camwarp/_native{interpreter.suffix}",
        [objects(layout.sources_in("tools/python"), ["-O1", *interpreter.flags]), runtime],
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
Alias("all", [product, examples, tests, "bench", "python"])
Alias("compile_commands", [env.CompilationDatabase(f"{out}/compile_commands.json"), "generated"])
