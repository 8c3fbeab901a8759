"""The syntax and types of a profile's compiled functions, from the recording alone."""

from functools import cache

from jitprof.analysis.source_text import Sources
from jitprof.analysis.syntax.kernel import Kernel, lines_of, parse_kernel
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import Code
from jitprof.model.stacks import Frame, FunctionKey, function_key
from jitprof.recording.modules import with_callees
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole


class Kernels:
    """Each function is parsed when it is first needed."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._sources = profile, Sources(profile)
        self._parsed = cache(self._parse)

    def of(self, frame: Frame, code: Code) -> Kernel | None:
        """A frame's function, with the types that it has in `code`. None if it has no source."""
        return self._parsed(function_key(frame), code) if is_users_kernel(frame) else None

    def around(self, file: str | None, line: int | None) -> Kernel | None:
        """The sampled function that has this line, if there is one."""
        codes = {each.place.code for each in self._profile._code_samples}
        for code in (each for each in codes if each.file == file):
            kernel = self.of(Frame(code.name, "jit", code.file, code.first_line), code)
            if kernel and line in lines_of(kernel.tree):
                return kernel
        return None

    def _parse(self, function: FunctionKey, code: Code) -> Kernel | None:
        source = self._sources.of(function)
        if isinstance(source, str):
            return None
        lines = {number: source.line(number) or "" for number in source.extent(function)}
        return parse_kernel(lines, _variables(function, code))


def is_users_kernel(frame: Frame) -> bool:
    """Whether a frame is generated code whose source the user can change."""
    is_compiled = frame.kind == "jit" and not frame.plumbing and bool(frame.file)
    return is_compiled and not has_role(frame, FrameRole.BUILTIN)


def _variables(function: FunctionKey, code: Code) -> dict[str, str]:
    """A part of a function, such as a parallel loop, shares its place and its signature."""
    place = function.file, function.first_line
    own = [each for each in code.modules.values() if (each.file, each.first_line) == place]
    inlined = (each for each in with_callees(code.modules, code.symbol or "") if each in own)
    signature = next((each.signature for each in inlined), code.signature)
    if all(each.signature != signature for each in own) and own:
        signature = own[0].signature
    chosen = sorted((x for x in own if x.signature == signature), key=lambda x: len(x.variables))
    return {name: text for each in chosen for name, text in each.variables.items()}
