"""The instructions that hint at why a loop is slow."""

import re

from jitprof.machine.instruction import Role

_ARITHMETIC = r"v?(add|sub|mul|div|sqrt|fn?m(add|sub)\d+)[sp]"
ROLES = (
    (re.compile(r"vp?(gather|scatter)"), Role.GATHER),
    (re.compile(r"(\w*mov\w*|add|sub|inc|dec|and|or|xor) \w+ ptr \["), Role.STORE),
    (re.compile(r"sar \w+, 0x3f|cmovn?s "), Role.SIGN_TEST),
    (re.compile(rf"{_ARITHMETIC}s "), Role.ON_FLOATS),
    (re.compile(rf"{_ARITHMETIC}d "), Role.ON_DOUBLES),
)
