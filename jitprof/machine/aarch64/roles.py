"""The instructions that hint at why a loop is slow."""

import re

from jitprof.machine.instruction import Role

_ARITHMETIC = r"f(add|sub|mul|div|sqrt|n?madd|n?msub|ml[as]) "
ROLES = (
    (re.compile(r"(ld|st)1\w+ .*\[.*z\d+\.[sd]"), Role.GATHER),
    (re.compile(r"st\w+ "), Role.STORE),
    (re.compile(r"(and|asr) x.*#(63|0x3f)$"), Role.SIGN_TEST),
    (re.compile(rf"{_ARITHMETIC}(s\d|[vz]\d+\.\d?s)"), Role.ON_FLOATS),
    (re.compile(rf"{_ARITHMETIC}(d\d|[vz]\d+\.\d?d)"), Role.ON_DOUBLES),
)
