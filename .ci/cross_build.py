"""Builds jitprof for another platform, and lays the package out in a folder.

    cross_build.py SYSTEM MACHINE PYTHON_FOLDER FOLDER

PYTHON_FOLDER holds that platform's CPython. The sources and flags are those of setup.py.
"""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

sys.path.insert(0, "native")
from build_binding import builder
from generate_python import generate
from targets import BIND_AT_LOAD_ON_MACOS, CORE_DEFINES, Target

RULES = """
{package}/{library}: {core_objects}
\t{cc} -shared -o $@ $^ {core_link}
{package}/_trees{suffix}: {trees_objects}
\t{cc} -shared -o $@ $^ {module_link}
{package}/_native{suffix}: {module_objects} {package}/{library}
\t{cc} -shared -o $@ {module_objects} -L{package} -ljitprof {module_link}
{folder}/core/%.o: % $(MAKEFILE_LIST)
\t@mkdir -p $(@D)
\t{cc} {flags} {core_flags} -Inative -MMD -MP -MF $@.d -c $< -o $@
{folder}/module/%.o: % $(MAKEFILE_LIST)
\t@mkdir -p $(@D)
\t{cc} {flags} {module_flags} -Inative -MMD -MP -MF $@.d -c $< -o $@
-include {dependencies}
"""


class Toolchain:
    def __init__(self, target: Target, python: Path, folder: Path) -> None:
        self.flags = target.compiler_flags()
        self.core_link = [*target.core_linker_flags(), *(f"-l{x}" for x in target.core_libraries)]
        self.module_link = target.module_linker_flags()
        self.suffix = ".so"
        getattr(self, f"_for_{target.system}")(target, python, folder)

    def _for_linux(self, target: Target, python: Path, folder: Path) -> None:
        self.cc = [f"{target.machine}-linux-gnu-gcc"]
        self.flags.append("-fPIC")
        include = python / "usr/include"
        self.python_flags = [f"-I{next(include.glob('python3*'))}", f"-idirafter{include}"]

    def _for_macos(self, target: Target, python: Path, folder: Path) -> None:
        self.cc = [sys.executable, "-m", "ziglang", "cc", f"--target={target.machine}-macos.11.0"]
        self.python_flags = [f"-I{next(python.glob('include/python3*'))}"]
        self.module_link.append("-Wl,-undefined,dynamic_lookup")
        for flags in self.core_link, self.module_link:  # only Apple's linker knows it
            flags.remove(BIND_AT_LOAD_ON_MACOS)

    def _for_windows(self, target: Target, python: Path, folder: Path) -> None:
        # CPython's C runtime is the universal one, and MinGW's default is its forerunner.
        compiler = "x86_64-w64-mingw32-gcc"
        specs = subprocess.check_output([compiler, "-dumpspecs"], text=True)
        write_if_changed(folder / "specs", specs.replace("-lmsvcrt", "-lucrt"))
        self.cc = [compiler, f"-specs={folder}/specs", "-D_UCRT"]
        self.python_flags = [f"-isystem{python}/include", "-DMS_WIN64"]
        self.core_link.append(f"-Wl,--out-implib,{folder}/jitprof/jitprof.lib")
        self.module_link.append(str(next(python.glob("python3?*.dll"))))
        self.suffix = ".pyd"


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def copy_package(package: Path) -> None:
    """Times are kept, so compiled bytecode stays good."""
    built = shutil.ignore_patterns("__pycache__", "*.so", "include")
    for stale in package.rglob("*.py"):
        if not Path("jitprof", stale.relative_to(package)).exists():
            stale.unlink()
    shutil.copytree("jitprof", package, ignore=built, copy_function=update, dirs_exist_ok=True)
    shutil.copytree("native/include", package / "include", copy_function=update, dirs_exist_ok=True)


def update(source: str, copy: str) -> None:
    if not os.path.exists(copy) or os.stat(copy).st_mtime_ns != os.stat(source).st_mtime_ns:
        shutil.copy2(source, copy)


def main(system: str, machine: str, python: str, folder_name: str) -> None:
    target, folder = Target(system, machine), Path(os.path.relpath(folder_name))
    package = folder / "jitprof"
    generate()
    copy_package(package)
    tools = Toolchain(target, Path(python), folder)
    binding = folder / "binding.c"
    with redirect_stdout(None):
        builder.emit_c_code(str(binding))
    core = [f"{folder}/core/{each}.o" for each in target.core_sources()]
    module = [f"{folder}/module/{each}.o" for each in (binding, *target.module_sources())]
    trees = [f"{folder}/module/{each}.o" for each in target.trees_sources()]
    words = {
        "cc": [*shlex.split(os.environ.get("CC_LAUNCHER", "")), *tools.cc],
        "flags": tools.flags,
        "core_flags": CORE_DEFINES,
        "module_flags": [*tools.python_flags, "-D_CFFI_NO_LIMITED_API"],
        "core_link": tools.core_link,
        "module_link": tools.module_link,
        "core_objects": core,
        "module_objects": module,
        "trees_objects": trees,
        "dependencies": [f"{each}.d" for each in (*core, *module, *trees)],
    }
    rules = RULES.format(
        folder=folder,
        package=package,
        library=target.library,
        suffix=tools.suffix,
        **{name: shlex.join(each).replace("$", "$$") for name, each in words.items()},
    )
    write_if_changed(folder / "Makefile", rules)
    make = [
        "make",
        "--silent",
        "--keep-going",
        f"--jobs={os.cpu_count()}",
        "-f",
        folder / "Makefile",
    ]
    sys.exit(
        subprocess.call([*make, *(package / (x + tools.suffix) for x in ("_native", "_trees"))])
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
