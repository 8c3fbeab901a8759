"""Random C signatures, and programs that call them directly and through another address."""

import itertools
from dataclasses import dataclass

from hypothesis import strategies as st

INTEGERS = ["char", "short", "int", "long", "void *"]
FLOATS = ["float", "double", "float _Complex", "double _Complex"]


@dataclass(frozen=True)
class Member:
    type: "str | Aggregate"
    length: int | None = None
    bits: int | None = None


@dataclass(frozen=True)
class Aggregate:
    keyword: str
    members: list[Member]


def _aggregates(keyword, types):
    members = st.builds(Member, types, st.sampled_from([None, None, None, 1, 2, 3]))
    bit_fields = st.builds(Member, st.just("unsigned"), bits=st.integers(1, 32))
    lists = st.lists(st.one_of(members, members, members, bit_fields), min_size=1, max_size=3)
    return st.builds(Aggregate, st.just(keyword), lists)


_numbers = st.sampled_from(INTEGERS) | st.sampled_from(FLOATS)
_scalars = st.sampled_from([*INTEGERS, *FLOATS, "long double"])
_flat = _aggregates("struct", _scalars) | _aggregates("union", _numbers)
_types = st.one_of(_numbers, _scalars, _flat, _aggregates("struct", _numbers | _flat))

# The result, and then the arguments. Lengths are even-handed, so that registers often run out.
signatures = st.integers(2, 20).flatmap(lambda size: st.lists(_types, min_size=size, max_size=size))


class Program:
    """For each signature N: `target_N`, which mixes its arguments into its result; `call_N`, which
    calls an address and digests that result; and `stack_bytes_N`, which asks the compiler."""

    def __init__(self, signatures):
        self._numbers = itertools.count()
        self.declarations = ""
        self.parameters = []
        functions = [self._functions(index, *types) for index, types in enumerate(signatures)]
        self.source = _PRELUDE + self.declarations + "".join(functions)

    def _declare(self, ctype):
        if isinstance(ctype, str):
            return ctype
        members = "".join(
            f"{self._declare(member.type)} m{index}"
            + (f"[{member.length}]" if member.length else "")
            + (f":{member.bits}; " if member.bits else "; ")
            for index, member in enumerate(ctype.members)
        )
        name = f"{ctype.keyword} t{next(self._numbers)}"
        self.declarations += f"{name} {{ {members}}};\n"
        return name

    def _functions(self, index, result, *arguments):
        returned, *passed = map(self._declare, (result, *arguments))
        parameters = ", ".join(f"{name} a{place}" for place, name in enumerate(passed))
        self.parameters.append(parameters)
        values = ", ".join(f"a{place}" for place in range(len(passed)))
        variables = "".join(f"static {name} a{place}; " for place, name in enumerate(passed))
        inputs = [
            leaf for place, ctype in enumerate(arguments) for leaf in _leaves(ctype, f"a{place}")
        ]
        outputs = list(_leaves(result, "result"))
        self.declarations += f"typedef {returned} (*type_{index})({parameters});\n"
        return f"""
            {returned} target_{index}({parameters}) {{
                {returned} result; {_reads(inputs)} {_writes(outputs)} return result;
            }}
            unsigned long long call_{index}(type_{index} function) {{
                {variables} state = 1; {_writes(inputs)}
                {returned} result = function({values});
                {_reads(outputs)} return state;
            }}
            {returned} measure_{index}({parameters}, ...) {{
                static {returned} result; MEASURE(a{len(passed) - 1}); return result;
            }}
            long stack_bytes_{index}(void) {{
                {variables} measure_{index}({values}); return state;
            }}
        """


_PRELUDE = """
    #include <stdarg.h>
    #include "base/platform.h"
    static unsigned long long state;
    static unsigned long long mix(unsigned long long value) {
        state = (state ^ value) * 6364136223846793005 + 1;
        return state >> 33;
    }
    /* Further arguments would start where the named ones end. */
    #if defined(_WIN32)
    #define PLACE(rest) (rest - 32 < BASE ? BASE : rest - 32) /* less the shadow space */
    #elif defined(__x86_64__)
    #define PLACE(rest) rest->overflow_arg_area
    #elif defined(__APPLE__)
    #define PLACE(rest) rest
    #else
    #define PLACE(rest) rest.__stack
    #endif
    #define BASE (char *)JP_CALLERS_SP
    #define MEASURE(last) va_list rest; va_start(rest, last); \\
        state = (char *)PLACE(rest) - BASE; va_end(rest)
"""


def _leaves(ctype, path):
    """The type and the C expression of each number in a value; of a union, in its first member."""
    if isinstance(ctype, Aggregate):
        for index, member in enumerate(ctype.members[: 1 if ctype.keyword == "union" else None]):
            items = [f"[{item}]" for item in range(member.length)] if member.length else [""]
            for item in items:
                yield from _leaves(member.type, f"{path}.m{index}{item}")
    elif ctype.endswith("_Complex"):
        yield from ((ctype.split()[0], f"{part} {path}") for part in ("__real__", "__imag__"))
    else:
        yield ctype, path


def _reads(leaves):
    return "".join(f"mix((long long){path}); " for _, path in leaves)


def _writes(leaves):
    return "".join(f"{path} = ({ctype})mix(0); " for ctype, path in leaves)
