"""Checks that Linux's signal handlers can reach no outside function but those in SAFE.

Run it from the checkout's root, with Clang and this Python's headers at hand. It follows the
references in unoptimised LLVM IR. Clang's control-flow integrity labels each indirect call with its
C type, and such a call is taken to reach every function of that type whose address is taken. So the
entries of a table of operations count without being listed here.
"""

import re
import subprocess
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count

SAFE = {
    # Functions of their arguments alone
    *("memchr", "memcmp", "memcpy", "memmove", "memrchr", "memset", "sigaddset"),
    *("strlen", "strncmp", "strnlen", "strrchr"),
    # System calls
    *("clock_gettime", "close", "getpid", "lstat", "pipe2", "raise", "read", "sigaction", "signal"),
    "syscall",
    # Reads of a variable that the thread has already
    *("__errno_location", "pthread_self", "PyGILState_GetThisThreadState"),
    *("_PyThreadState_UncheckedGet", "PyThreadState_GetUnchecked"),
    # Our own assembly, which calls only the function that it is given
    "jp_call_on_stack",
}
# Handlers are found by their type. These are what a user's hooks may call from one.
HANDLER_TYPE = "_ZTSFviP9siginfo_tPvE"
FOR_HOOKS = re.compile(r"jitprof_(read|report_\w+|intern_function)")

_CLANG = ["clang", "-S", "-emit-llvm", "-o-", "-O0", "-w", "-fPIC", "-fvisibility=hidden"]
_LABEL_TYPES = ["-flto", "-fsanitize=cfi-icall", "-fno-sanitize-ignorelist"]


class Program:
    """The call graph. A static function is named `file:function`, and a type as mangled."""

    def __init__(self, modules: Iterable[tuple[str, str]]) -> None:
        self.references: dict[str, set[str]] = defaultdict(set)
        self.types: dict[str, str] = {}
        self.defined: set[str] = set()
        taken: set[str] = set()
        for source, ir in modules:
            taken.update(self._read(source, ir))
        for function in taken & self.types.keys():
            self.references[self.types[function]].add(function)

    def _read(self, source: str, ir: str) -> Iterator[str]:
        """Adds one file, and yields the functions whose addresses it takes."""
        labels = dict(re.findall(r'^(!\d+) = !\{i64 0, !"(\w+)"\}', ir, re.MULTILINE))
        names = {}
        for head, name in re.findall(r"^((?:define|declare) [^@]*@([\w.]+).*)", ir, re.MULTILINE):
            if not name.startswith("llvm."):
                names[name] = f"{source}:{name}" if head.startswith("define internal") else name
                for label in labels.keys() & re.findall(r"!type (!\d+)", head):
                    self.types[names[name]] = labels[label]
        # Any other model of thread-local storage has the loader allocate on first use.
        for name in re.findall(r"^@([\w.]+) = .*\bthread_local(?!\(initialexec)", ir, re.MULTILINE):
            names[name] = "__tls_get_addr"
        for name, body in re.findall(r"(?ms)^define [^@]*@([\w.]+)[^\n]*$(.*?)^\}", ir):
            self.defined.add(names[name])
            used = names.keys() & re.findall(r"@([\w.]+)", body)
            self.references[names[name]].update(names[each] for each in used)
            self.references[names[name]].update(re.findall(r'metadata !"(_ZTS\w+)"', body))
        yield from (names[name] for name in names.keys() & re.findall(r"@([\w.]++)(?!\()", ir))

    def paths_from_handlers(self) -> dict[str, list[str]]:
        """A shortest chain of calls to each function that a handler can reach."""
        if not self.references[HANDLER_TYPE]:
            raise SystemExit("no signal handler was found, so nothing was checked")
        roots = {*self.references[HANDLER_TYPE], *filter(FOR_HOOKS.fullmatch, self.defined)}
        queue = sorted(roots)
        paths = {root: [root] for root in queue}
        for caller in queue:
            for callee in sorted(self.references[caller] - paths.keys()):
                paths[callee] = [*paths[caller], callee]
                queue.append(callee)
        return paths


def faults(sources: list[str], flags: list[str]) -> list[str]:
    """The chain of calls to each outside function that is not known to be safe."""

    def compile_to_ir(source: str) -> tuple[str, str]:
        return source, subprocess.check_output([*_CLANG, *_LABEL_TYPES, *flags, source], text=True)

    with ThreadPoolExecutor(cpu_count()) as pool:
        program = Program(pool.map(compile_to_ir, sources))
    return [
        " -> ".join("(pointer)" if each.startswith("_ZTS") else each for each in path)
        for name, path in program.paths_from_handlers().items()
        if name not in program.defined and name not in SAFE and not name.startswith("_ZTS")
    ]


def main() -> None:
    sys.path.insert(0, "native")
    from targets import this_machine

    target = this_machine()
    sources = [each for each in target.core_sources() + target.module_sources() if each[-1] == "c"]
    flags = ["-D_GNU_SOURCE", "-DNDEBUG", "-Inative", f"-I{sysconfig.get_path('include')}"]
    sys.exit("\n".join(faults(sources, flags)) or None)


if __name__ == "__main__":
    main()
