"""macOS's unwind tables, read and walked on the host for both kinds of Mac."""

import random
import re
import subprocess
from bisect import bisect_right
from functools import cache, cached_property
from itertools import pairwise, permutations
from pathlib import Path

import pytest

from support import llvm_tools, macho_frames, macos_wheels
from support.compilers import NATIVE, NATIVE_TESTS, compile_c, targets
from support.macho_frames import CALLERS, KEPT, is_call

BASE, STACK = 0x2000_0000_0000, 0x3000_0000_0000
STACK_TOP = STACK + 0xF_0000
NO_RULE = 2  # JP_GAP_NO_RULE
# Of each library's functions, one in so many is walked through.
EVERY = {"ujson": 1, "kiwisolver": 2, "rpds-py": 9, "shapes": 1}
UNWINDER_FOLDERS = {"cfi", "macho", "unwind"}
UNWINDER_FILES = {"call_site", "decode", "encoding", "frame_edges", "look_ahead", "machine", "path"}
UNWINDER_FILES |= {"library_description", "memory", "range_index", "region", "registry", "writes"}

# One worker builds the programs for them all.
pytestmark = [pytest.mark.xdist_group("macho"), pytest.mark.parametrize("machine", KEPT)]


class Library:
    def __init__(self, path, machine, program, every=1):
        self.path, self.machine, self.program, self.every = path, machine, program, every
        self.image = macos_wheels.laid_out(path)
        self.frame_registers = ("x29", "x30") if machine == "aarch64" else ("rbp", "rip")

    @cached_property
    def functions(self):
        return macho_frames.functions(self.path, self.machine, self.every)

    @cached_property
    def calls(self):
        return [each for code in self.functions.values() for each in code if is_call(each[0])]

    @cached_property
    def sections(self):
        listing = llvm_tools.run("llvm-objdump", "--macho", "--section-headers", self.path)
        rows = re.findall(r"(__\w+) +(\w+) (\w+)", listing)
        return {name: range(int(at, 16), int(at, 16) + int(size, 16)) for name, size, at in rows}

    @cached_property
    def root(self):
        """The start of a function in which stacks are to end, and a return address into it."""
        start, code = next(
            (start, code)
            for start, code in self.functions.items()
            if any(is_call(i) for i, _ in code)
        )
        return start, next(each.next for each, _ in code if is_call(each))

    def ask(self, questions, image=None):
        path = self.program.with_suffix(".image")
        path.write_bytes(image or self.image)
        start, decoy = self.root
        lines = [("stack", STACK, BASE + start, BASE + decoy), *questions]
        text = "\n".join(" ".join([word, *map(hex, numbers)]) for word, *numbers in lines)
        result = subprocess.run(
            [self.program, path, hex(BASE)], input=text, capture_output=True, text=True, check=False
        )
        assert (result.returncode, result.stderr) == (0, "")
        return [[int(each, 16) for each in line.split()] for line in result.stdout.splitlines()[1:]]

    def stack(self, address, frame, call, callers_frame):
        """The question and the right answer, for root -> `call` -> `address`."""
        fp_name, link_name = self.frame_registers
        sp, fp, return_address, words, steps = STACK_TOP, 0, BASE + self.root[1], [], []
        for at, each in (call.next - 1, callers_frame), (address, frame):
            steps = [return_address - 1, sp, *steps]
            for name, value in (fp_name, fp), (link_name, return_address):
                words += [n for r, depth in each.saved if r == name for n in (sp - depth, value)]
            link = return_address if each.has_link else BASE + self.root[1]
            fp = fp if each.fp == CALLERS else sp - (each.fp or each.sp + 4096)
            sp, return_address = sp - each.sp, BASE + at + 1
        question = "walk", BASE + address, sp, fp, link, len(words) // 2, *words
        return question, [0, BASE + address, sp, *steps]

    def walk(self, places, image=None):
        """Stands at each place, called from another call site each time. Returns the outcomes."""
        inside_root = {each.address for each, _ in self.functions[self.root[0]]}
        calls = [each for each in self.calls if each[0].address not in inside_root]
        places = [each for each in places if each[0] not in inside_root]
        cases = [self.stack(*place, *calls[i % len(calls)]) for i, place in enumerate(places)]
        outcomes = {"right": [], "unsure": [], "wrong": []}
        answers = self.ask([question for question, _ in cases], image)
        for (_, truth), answer in zip(cases, answers, strict=True):
            is_unsure = answer[0] == NO_RULE and answer[1:] == truth[1 : len(answer)]
            outcome = "right" if answer == truth else "unsure" if is_unsure else "wrong"
            outcomes[outcome].append([hex(each - BASE) for each in (truth[1], truth[3])])
        return outcomes

    def instructions(self):
        return [(each.address, frame) for code in self.functions.values() for each, frame in code]


def _x86_64_shapes():
    """Every order of up to four pushes and some of more, above small frames and large ones."""
    names = ["rbx", "r12", "r13", "r14", "r15", "rbp"]
    orders = [each for count in range(5) for each in permutations(names, count)]
    orders += [each for count in (5, 6) for each in [*permutations(names, count)][::11]]
    for number, order in enumerate(orders):
        size = (4096 if number % 5 == 0 else 16) + 8 * (len(order) % 2 == 0)
        lines = [f"push %{r}\n.cfi_def_cfa_offset {16 + 8 * i}" for i, r in enumerate(order)]
        lines += [f"sub ${size}, %rsp", f".cfi_def_cfa_offset {size + 8 + 8 * len(order)}"]
        lines += [f".cfi_offset %{r}, {-16 - 8 * i}" for i, r in reversed([*enumerate(order)])]
        lines += ["xor %ebp, %ebp"] * ("rbp" in order) + ["call _f0", f"add ${size}, %rsp"]
        yield [*lines, *(f"pop %{each}" for each in reversed(order)), "ret"]


def _aarch64_shapes():
    """A frame with each set of saved pairs, and leaves of many sizes."""
    for chosen in range(32):
        pairs = [(20 + 2 * i, 19 + 2 * i) for i in range(5) if chosen >> i & 1]
        top = 16 * len(pairs)
        places = [
            f"x{a}, x{b}, [sp, #{top - 16 * i}]" for i, (a, b) in enumerate([(29, 30), *pairs])
        ]
        lines = [f"sub sp, sp, #{top + 16}", *(f"stp {each}" for each in places)]
        lines += [f"add x29, sp, #{top}", ".cfi_def_cfa w29, 16"]
        saved = [number for a, b in [(29, 30), *pairs] for number in (b, a)]
        lines += [f".cfi_offset w{number}, {-8 - 8 * i}" for i, number in enumerate(saved)]
        yield [*lines, "bl _f0", *(f"ldp {x}" for x in places), f"add sp, sp, #{top + 16}", "ret"]
    for size in range(16, 16 * 600, 16):
        parts = [f"sp, sp, #{size >> 12}, lsl #12", f"sp, sp, #{size & 0xFFF}"]
        lines = [*(f"sub {each}" for each in parts), f".cfi_def_cfa_offset {size}"]
        yield [*lines, *(f"add {each}" for each in parts), "ret"]


def link_shapes(machine, folder):
    """The wheels have few kinds of frame, and on x86-64 hardly any without a frame pointer."""
    shapes = _aarch64_shapes() if machine == "aarch64" else _x86_64_shapes()
    source = "".join(
        f".globl _f{number}\n_f{number}:\n.cfi_startproc\n" + "\n".join(lines) + "\n.cfi_endproc\n"
        for number, lines in enumerate(shapes)
    )
    name, path = machine.replace("aarch64", "arm64"), folder / "shapes.dylib"
    assembly = ["-filetype=obj", f"-triple={name}-apple-macos11", "-o", folder / "shapes.o"]
    llvm_tools.run("llvm-mc", *assembly, text=source + ".subsections_via_symbols\n")
    target = ["-flavor", "darwin", "-arch", name, "-platform_version", "macos", "11", "11"]
    llvm_tools.run("lld", *target, "-dylib", folder / "shapes.o", "-o", path)
    return path


def build_program(machine, folder):
    sources = [
        path
        for path in map(Path, targets.Target("macos", machine).core_sources(NATIVE.parent))
        if path.parent.name in UNWINDER_FOLDERS or path.stem in UNWINDER_FILES
    ]
    flags = ["-O0", "-g0", f"-DJP_ON_{machine.upper()}", "-ffunction-sections", "-Wl,--gc-sections"]
    flags += ["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
    compile_c(NATIVE_TESTS / "walk_macho.c", *sources, *flags, "-o", folder / "walk")
    return folder / "walk"


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    @cache
    def program(machine):
        return build_program(machine, tmp_path_factory.mktemp(machine))

    @cache
    def library(machine, name):
        if name == "shapes":
            path = link_shapes(machine, program(machine).parent)
        else:
            path = macos_wheels.libraries(machine, name)[-1]
        return Library(path, machine, program(machine), every=EVERY[name])

    return library


def is_dwarf(machine, encoding):
    return encoding >> 24 & 15 == {"aarch64": 3, "x86_64": 4}[machine]


def listed_entries(library):
    """The start and encoding of each entry, and the kinds of page."""
    listing = llvm_tools.run("llvm-objdump", "--macho", "--unwind-info", library.path)
    rows = re.findall(r"function offset=(\w+), encoding(\[\d+\])?=(\w+)", listing)
    kinds = {"compressed" if number else "regular" for _, number, _ in rows}
    return [(int(at, 16), int(encoding, 16)) for at, _, encoding in rows], kinds


@pytest.mark.parametrize("name", EVERY)
def test_functions_and_encodings_are_those_that_llvm_lists(libraries, machine, name):
    library = libraries(machine, name)
    entries, kinds = listed_entries(library)
    assert kinds == {"compressed", *["regular"] * (name in ("rpds-py", "shapes"))}
    starts = macho_frames.function_starts(library.path)
    extents = [*pairwise([*starts, library.sections["__text"].stop])]
    random.Random(1).shuffle(extents)  # the index is filled in as it is used
    places = [(at, start, end) for start, end in extents for at in (start, (start + end) // 2)]
    answers = library.ask([("describe", BASE + at) for at, _, _ in places])
    for (at, start, end), answer in zip(places, answers, strict=True):
        after = bisect_right(entries, at, key=lambda entry: entry[0])
        encoding = entries[after - 1][1] if after else 0
        assert (answer[0] - BASE, answer[2]) == (start, encoding)
        # An FDE leaves out the tables and the padding that follow the code.
        assert (at + 1 if is_dwarf(machine, encoding) else end) <= answer[1] - BASE <= end


@pytest.mark.parametrize("name", EVERY)
def test_at_each_call_registers_are_where_the_code_put_them(libraries, machine, name):
    library = libraries(machine, name)
    answers = library.ask([("describe", BASE + call.address) for call, _ in library.calls])
    assert len(answers) >= 32
    for (call, frame), (_, _, encoding, *found) in zip(library.calls, answers, strict=True):
        expected = {KEPT[machine][register]: depth for register, depth in frame.saved}
        assert not encoding or dict(zip(found[::2], found[1::2], strict=True)) == expected, call


@pytest.mark.parametrize("name", EVERY)
def test_a_stack_is_right_at_every_instruction(libraries, machine, name):
    library = libraries(machine, name)
    outcomes = library.walk(library.instructions())
    assert outcomes["wrong"] == []
    assert len(outcomes["right"]) > max(3000, 200 * len(outcomes["unsure"]))


def test_stubs_are_stepped_over_and_lazy_binding_is_a_gap(libraries, machine):
    library = libraries(machine, "ujson")
    entry = library.instructions()[0][1]
    step = 4 if machine == "aarch64" else 6
    outcomes = library.walk([(at, entry) for at in library.sections["__stubs"][::step]])
    assert outcomes["right"]
    assert not outcomes["unsure"] + outcomes["wrong"]
    outcomes = library.walk([(at, entry) for at in library.sections["__stub_helper"][::step]])
    assert not outcomes["right"] + outcomes["wrong"]


def test_dwarf_is_found_without_a_compact_table(libraries, machine):
    library = libraries(machine, "rpds-py")
    image = library.image.replace(b"__unwind_info", b"__not_a_table", 1)
    questions = [("describe", BASE + call.address) for call, _ in library.calls]
    pairs = zip(library.ask(questions), library.ask(questions, image), strict=True)
    pairs = [(before, after) for before, after in pairs if is_dwarf(machine, before[2])]
    assert len(pairs) > 100
    assert all(after == [*before[:2], 0, *before[3:]] for before, after in pairs)


def test_code_without_any_table_is_read_instead(libraries, machine):
    library = libraries(machine, "ujson")
    image = library.image.replace(b"__unwind_info", b"__not_a_table", 1)
    outcomes = library.walk(library.instructions()[::5], image)
    assert outcomes["wrong"] == []
    assert len(outcomes["right"]) > 4 * len(outcomes["unsure"])


def test_a_walk_ends_in_the_caller_of_signal_handlers(libraries, machine):
    library = libraries(machine, "shapes")
    start = [*library.functions][5]
    call = next(each for each in library.functions[start] if is_call(each[0]))
    question, truth = library.stack(*library.instructions()[-1], *call)
    assert library.ask([question]) == [truth]
    assert library.ask([("signals", BASE + start), question])[1] == [NO_RULE, *truth[1:5]]


def test_symbols_are_found_by_their_whole_name(libraries, machine):
    library = libraries(machine, "shapes")
    symbols = llvm_tools.code_symbols(library.path)[::50]
    answers = library.ask([(name,) for _, name in [*symbols, (0, "_f")]])
    assert answers == [*([BASE + address] for address, _ in symbols), [0]]


@pytest.mark.parametrize("name", ["rpds-py", "shapes"])
def test_damaged_tables_and_code_are_survived(libraries, machine, name):
    ((reached, stopped),) = libraries(machine, name).ask([("damage", 400)])
    assert reached > 0
    assert stopped > 0
