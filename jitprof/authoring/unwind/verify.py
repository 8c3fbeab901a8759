"""Checking a region's rules against its code as it runs."""

from collections.abc import Callable
from typing import Any, TypeVar

from jitprof._native import ffi, lib
from jitprof.authoring.registry import Region
from jitprof.authoring.unwind.rules import Rule
from jitprof.core.native_calls import last_error
from jitprof.errors import JitprofError, StateError, UsageError

_Result = TypeVar("_Result")


class VerifyError(JitprofError):
    """A rule is wrong or missing or, if `code_offset` is None, the call could not be checked."""

    def __init__(
        self,
        message: str,
        code_offset: int | None = None,
        instruction: str | None = None,
        registered: Rule | None = None,
        right: Rule | None = None,
    ) -> None:
        super().__init__(message)
        self.code_offset = code_offset
        self.instruction = instruction
        self.registered = registered
        """None if there is no rule."""
        self.right = right
        """None if no rule can be right, because the code has lost its caller's frame pointer."""


def verify(region: Region, call: Callable[[], _Result]) -> _Result:
    """Single-step `call()` and return its result, or raise at the first wrong rule in `region`.

    The call always runs to its end, at about 10 µs an instruction.
    """
    if not isinstance(region, Region):
        raise UsageError(f"verify needs a region from register_code, not {region!r}")
    if not callable(call):
        raise UsageError(f"verify needs a function that calls the code, not {call!r}")
    verifier, verdict = ffi.new("jp_verifier **"), ffi.new("jitprof_verdict *")
    end = lib.jp_verify_end  # cffi's first look-up of a name would be slow to step through
    try:
        if lib.jp_verify_begin(region._pointer(), verifier):
            raise StateError(last_error())
        result = call()
    finally:
        has_failed = verifier[0] and end(verifier[0], verdict)
    if has_failed:
        raise _error_for(verdict, last_error(), region)
    return result


def _error_for(verdict: Any, problem: str, region: Region) -> VerifyError:
    if verdict.finding in (lib.JITPROF_NEVER_ENTERED, lib.JITPROF_NOT_FOLLOWED):
        return VerifyError(f"{region!r}: {problem}")
    offset = verdict.right.code_offset
    instruction = _disassemble(bytes(ffi.buffer(verdict.code, verdict.code_size)), offset)
    return VerifyError(
        f"{region!r}, at `{instruction}`: {problem}",
        offset,
        instruction,
        registered=None
        if verdict.finding == lib.JITPROF_RULE_MISSING
        else _rule(verdict.registered),
        right=None if verdict.right.saved_fp < 0 else _rule(verdict.right),
    )


def _rule(rule: Any) -> Rule:
    return Rule(
        rule.code_offset,
        rule.stack_offset,
        "fp" if rule.base == lib.JITPROF_FP else "sp",
        rule.saved_fp or None,
    )


def _disassemble(code: bytes, code_offset: int) -> str:
    """The first instruction, with jump targets as code offsets; or else the bytes."""
    import capstone

    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    for _, _, mnemonic, operands in decoder.disasm_lite(code, code_offset, count=1):
        return f"{mnemonic} {operands}".strip()
    return code.hex(" ")
