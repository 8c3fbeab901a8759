"""Which tests run where. With no mark, a test is for Linux x86-64 alone."""

import os
import platform
import sys

MARKS = ("portable", "also_on", "only_on")
MAIN = "linux-x86_64"
HERE = {"win32": "windows", "darwin": "macos"}.get(sys.platform) or {"x86_64": MAIN}.get(
    platform.machine(), platform.machine()
)
# Wine and qemu, as .ci/python-on runs them.
IS_EMULATED = "CROSS_BUILD" in os.environ
IS_WINE = IS_EMULATED and HERE == "windows"
# Wine's CPU clocks allow only 100 samples a second, so work has to last this many times as long.
STRETCH = 5 if IS_WINE else 1
IS_ARM = platform.machine() in ("aarch64", "arm64")

# For ctypes and cffi.
C_LIBRARY = "ucrtbase" if HERE == "windows" else None
MATH_LIBRARY = {"windows": C_LIBRARY, "macos": "libm.dylib"}.get(HERE, "libm.so.6")


def may_hold_tests_for_here(path):
    """The other files need not even be importable here."""
    text = path.read_text(encoding="utf-8")
    return HERE == MAIN or any(f"mark.{mark}" in text for mark in MARKS)


def is_for_here(test):
    """The mark that is nearest to the test decides."""
    for mark in test.iter_markers():
        if mark.name == "portable":
            return True
        if mark.name in MARKS:
            return HERE in mark.args or (mark.name == "also_on" and HERE == MAIN)
    return HERE == MAIN
