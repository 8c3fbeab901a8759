"""Builds libjitprof, the extension module that is linked to it, and the reader's module."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, "native")
from build_binding import HEADERS
from generate_python import generate
from targets import CORE_DEFINES, this_machine

TARGET = this_machine()
PUBLIC_HEADER = "native/include/jitprof.h"

# A universal Python, such as python.org's, would compile one machine's sources for both.
if TARGET.system == "macos" and not os.environ.get("ARCHFLAGS"):
    os.environ["ARCHFLAGS"] = f"-arch {os.uname().machine}"

CORE = Extension(
    f"jitprof.{Path(TARGET.library).stem}",
    sources=TARGET.core_sources(),
    depends=HEADERS,
    include_dirs=["native"],
    libraries=TARGET.core_libraries,
)
TREES = Extension(
    "jitprof._trees", sources=TARGET.trees_sources(), depends=HEADERS, include_dirs=["native"]
)


class BuildCoreFirst(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        if fullname.rpartition(".")[2] == Path(TARGET.library).stem:
            return fullname.replace(".", os.sep) + Path(TARGET.library).suffix
        return super().get_ext_filename(fullname)

    def get_export_symbols(self, ext: Extension) -> list[str]:
        return [] if ext is CORE else super().get_export_symbols(ext)

    def get_libraries(self, ext: Extension) -> list[str]:
        return ext.libraries if ext is CORE else super().get_libraries(ext)

    def run(self) -> None:
        super().run()
        # Beside the library, wherever that went: into a wheel, or into the checkout.
        package = Path(self.get_ext_fullpath(CORE.name)).parent
        (package / "include").mkdir(exist_ok=True)
        shutil.copy(PUBLIC_HEADER, package / "include")
        for import_library in Path(self.build_temp).glob("**/jitprof.lib"):
            shutil.copy(import_library, package)

    def build_extensions(self) -> None:
        is_msvc = self.compiler.compiler_type == "msvc"
        self._build_core(is_msvc)
        TREES.extra_compile_args = TARGET.compiler_flags(is_msvc)
        self.build_extension(TREES)
        for module in self.extensions:
            if module is not CORE and module is not TREES:
                self._build_module(module, is_msvc)

    def _build_core(self, is_msvc: bool) -> None:
        self.compiler.src_extensions = [*self.compiler.src_extensions, ".S"]
        CORE.extra_compile_args = [*TARGET.compiler_flags(is_msvc), *CORE_DEFINES]
        CORE.extra_link_args = TARGET.core_linker_flags(is_msvc)
        linker = getattr(self.compiler, "linker_so", [])
        if TARGET.system == "macos":  # nothing can link to a bundle
            self.compiler.linker_so = ["-dynamiclib" if x == "-bundle" else x for x in linker]
        self.build_extension(CORE)
        self.compiler.linker_so = linker

    def _build_module(self, module: Extension, is_msvc: bool) -> None:
        module.sources += TARGET.module_sources()
        module.extra_compile_args = TARGET.compiler_flags(is_msvc)
        # For a free-threaded build, cffi defines this both in its source and on the command line.
        if sysconfig.get_config_var("Py_GIL_DISABLED"):
            module.extra_compile_args.append("-U_CFFI_NO_LIMITED_API")
        module.extra_link_args = TARGET.module_linker_flags(is_msvc)
        module.library_dirs.append(os.path.dirname(self.get_ext_fullpath(CORE.name)))
        module.library_dirs += [str(each.parent) for each in Path(self.build_temp).rglob("*.lib")]
        self.build_extension(module)


generate()  # before setuptools lists the package's files
setup(
    ext_modules=[CORE, TREES],
    cffi_modules=["native/build_binding.py:builder"],
    cmdclass={"build_ext": BuildCoreFirst},
)
