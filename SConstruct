"""Builds camwarp. `scons -h` lists the targets and settings."""

import functools
import os
import sys
from pathlib import Path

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
        f"{out}/obj/{source.with_suffix('.o')}",
        str(source),
        CCFLAGS=[*env["CCFLAGS"], *layout.flags_for(source, variant.machine), *flags],
    )


def objects(sources, flags=()):
    return [object_of(source, tuple(flags)) for source in sources]


def program(name, sources, libraries):
    return env.Program(f"{out}/bin/{name}", objects(sources), LIBS=libraries)


generated = []
for schema in layout.schemas():
    header, source = f"build/gen/{schema}.h", f"build/gen/{schema}.c++"
    env.Command([header, source], str(schema), "capnp compile -oc++:build/gen $SOURCE")
    generated.append(Path(source))
Alias("generated", [str(source) for source in generated])
for kernel in layout.opencl_kernels():
    Alias("generated", env.Command(f"build/gen/{kernel}.inc", str(kernel), layout.embed_as_string))

core = [env.Library(f"{out}/lib/camwarp", objects(layout.library_sources(variant.machine) + generated))]
core += layout.CORE_LIBRARIES
media = [env.Library(f"{out}/lib/camwarp_media", objects(layout.media_sources())), *core, *layout.MEDIA_LIBRARIES]

product = [
    program("camwarpd", [layout.DAEMON_MAIN], core),
    program("camwarp", layout.sources_in("tools/cli"), media),
]
examples = [program(source.stem, [source], core) for source in layout.sources_in("tools/examples")]

# The kernels' tests link only the rooms that they need, which keeps their sanitizer and ARM builds short.
inner = [source for source in layout.library_sources(variant.machine) if source.parts[0] in ("common", "transforms")]
inner = [env.Library(f"{out}/lib/camwarp_transforms", objects(inner)), "sleef", "OpenCL", "xxhash", "fmt"]
support = layout.sources_in("tests/support")
tested = {"common": inner, "transforms": inner, "selfdrive": media}
tests = [
    program(f"{room}_test", support + sources, [*tested.get(room, core), "gmock", "gtest_main", "gtest"])
    for room in layout.ROOMS
    if (sources := layout.sources_in(f"tests/{room}"))
]
tests += [program(source.stem, [source], core) for source in layout.sources_in("tests/programs")]
tests += [
    env.Program(f"{out}/lib/test_{driver}.so", objects(layout.sources_in(f"tests/{driver}")), LINKFLAGS=["-shared"])
    for driver in ("opencl_driver", "v4l2_driver")
]

opencv = variants.opencv_prefix()
bench = env.Program(
    f"{out}/bin/camwarp_bench",
    objects(layout.sources_in("tools/bench/warp"), [f"-isystem{folder}" for folder in opencv.glob("include/opencv?")]),
    LIBS=[*inner, "benchmark", "opencv_imgproc", "opencv_core"],
    LIBPATH=[str(opencv / "lib")],
    RPATH=[str(opencv / "lib")],
)
latency = program("camwarp_latency", layout.sources_in("tools/bench/latency"), core)

fuzzed = [env.Library(f"{out}/lib/camwarp_fuzzed", objects(layout.fuzzed_sources() + generated))]
fuzzed += [*layout.CORE_LIBRARIES, *layout.MEDIA_LIBRARIES]
fuzzers = [program(source.stem, [source], fuzzed) for source in layout.sources_in("tests/fuzz")]

shared = env.Program(
    f"{out}/lib/{install.SONAME}",
    objects(layout.library_sources(variant.machine) + generated),
    LIBS=layout.CORE_LIBRARIES,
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
