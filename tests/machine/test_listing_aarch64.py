"""Instructions, loops and findings of the arm64 code that LLVM emits, on any machine."""

import random
import struct
from bisect import bisect_right

import pytest

from jitprof.analysis.options import Options
from jitprof.binary import elf
from jitprof.machine.instruction import Flow
from jitprof.machine.listing import listing
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import Code, CodeSamples, Place
from jitprof.model.stacks import Frame, Stack
from jitprof.reports.annotate.asm import annotate_asm
from jitprof.reports.views.findings import findings
from jitprof.symbols.neighbours import Neighbours

llvm = pytest.importorskip("llvmlite.binding")

pytestmark = pytest.mark.portable

NEON, SVE = "cortex-a72", "a64fx"
FRAME = Frame("f", "jit", "f.py", 1, 2)
TRIPLE = "aarch64-unknown-linux-gnu"

# Each turn loads %x. A body makes %y, which the next turn has as %last.
LOOP = """
declare double @sin(double)
declare double @llvm.copysign.f64(double, double)
declare double @llvm.fabs.f64(double)
declare i64 @llvm.ctpop.i64(i64)

define TYPE @f(ptr noalias %in, ptr noalias %out, i64 %n, TYPE %k) nounwind {
entry:
  br label %turn
turn:
  %i = phi i64 [0, %entry], [%next, %end]
  %last = phi TYPE [%k, %entry], [%y, %end]
  %from = getelementptr TYPE, ptr %in, i64 %i
  %to = getelementptr TYPE, ptr %out, i64 %i
  %x = load TYPE, ptr %from
  BODY
  br label %end
end:
  %next = add nuw nsw i64 %i, 1
  %more = icmp slt i64 %next, %n
  br i1 %more, label %turn, label %done, !llvm.loop !0
done:
  ret TYPE %y
fail:
  ret TYPE %k
}
!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.unroll.disable"}
"""
STORE = "; store TYPE %y, ptr %to"
SCALE = "%y = fmul TYPE %x, %k" + STORE
SUM_OF_SQUARES = "%s = fmul TYPE %x, %x; %y = fadd TYPE %last, %s"


def code_of(data, references=None):
    return Code(
        *("f", "f.py", 1, "f", "(float64[::1])", "aarch64", 0x1000, data, references or {}),
        has_lines=False,
        frames_at=lambda offset: (FRAME,),
    )


def emitted(body, kind="double", cpu=NEON, **options):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        target = llvm.Target.from_triple(TRIPLE)
    except RuntimeError:
        pytest.skip("this build of llvmlite cannot emit arm64 code")
    machine = target.create_target_machine(cpu=cpu, opt=3, **options)
    source = LOOP.replace("BODY", body.replace("; ", "\n")).replace("TYPE", kind)
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    file = elf.Elf(machine.emit_object(module))
    section, symbols = file.section(".text"), file.symbols()
    relocations = file.relocations(file.sections.index(section))
    references = {each.offset: symbols[each.symbol_index].name for each in relocations}
    return code_of(file.contents(section), references)


def main_loop(code):
    return max(listing(code).loops, key=lambda loop: (loop.is_scalable, loop.vector_bits))


def spent_in_main_loop(code):
    tree, places = CallTree(), CallTree()
    stack = Stack._at(tree, tree.add([FRAME]), 100, 1.0, 1, 1, "main", "jit", True)
    place = places.add([Place(code, main_loop(code).header)])
    samples = CodeSamples(stack, places, place, True, 100, 1.0)
    return Profile((stack,), _code_samples=(samples,))


@pytest.mark.parametrize("cpu", [NEON, SVE])
@pytest.mark.parametrize(
    ("body", "kind", "lanes"),
    [
        (SCALE, "double", 2),
        (SCALE, "float", 4),
        ("%y = add TYPE %x, %k" + STORE, "i16", 8),
        ("%y = add TYPE %x, %last", "i32", 4),
        ("%y = fadd fast TYPE %x, %last", "double", 2),
        ("%y = xor TYPE %x, %k" + STORE, "i64", None),
    ],
)
def test_a_loop_of_independent_turns_has_the_lanes_of_its_type(cpu, body, kind, lanes):
    code = emitted(body, kind, cpu)
    loop = main_loop(code)
    assert (loop.vector_bits, loop.lanes, loop.is_scalable) == (128, lanes, cpu == SVE)
    assert all(each.is_decoded for each in listing(code).instructions)


@pytest.mark.parametrize("cpu", [NEON, SVE])
@pytest.mark.parametrize(
    ("body", "kind", "borrows_vectors"),
    [
        ("%s = fmul TYPE %last, %k; %y = fsub TYPE %x, %s" + STORE, "double", False),
        (
            "%s = fmul TYPE %last, %x; %y = call TYPE @llvm.copysign.f64(TYPE %s, TYPE %x)",
            "double",
            True,
        ),
        ("%s = add TYPE %last, %x; %y = call TYPE @llvm.ctpop.i64(TYPE %s)", "i64", True),
    ],
)
def test_a_turn_that_needs_the_last_is_scalar_in_any_register(cpu, body, kind, borrows_vectors):
    loop = main_loop(emitted(body, kind, cpu))
    assert (loop.vector_bits, loop.lanes, loop.is_scalable) == (0, 0, False)
    assert any("." in each.operands for each in loop.instructions) == borrows_vectors


@pytest.mark.parametrize("model", ["small", "large"])
def test_a_call_is_named_in_each_code_model(model):
    body = "%s = fadd TYPE %last, %x; %y = call TYPE @sin(TYPE %s)"
    (call,) = main_loop(emitted(body, codemodel=model, reloc="static")).calls
    assert call.callee == "sin"
    assert call.text.endswith(" sin")


@pytest.mark.parametrize(
    ("body", "cpu", "label", "message"),
    [
        (SCALE, NEON, "128-bit vectors, 2 lanes", "128-bit vectors, 2 elements at a time"),
        (
            *(SCALE, SVE, "scalable vectors, 2 lanes per 128 bits"),
            "scalable vectors, 2 or more elements at a time",
        ),
        (SUM_OF_SQUARES, "generic", "128-bit vectors, 2 lanes", "128-bit vectors"),
        (SUM_OF_SQUARES, SVE, "scalable vectors, 2 lanes per 128 bits", "scalable"),
        ("%y = fsub TYPE %x, %last", NEON, "scalar", "scalar"),
        ("%y = fsub TYPE %x, %last" + STORE, NEON, "scalar", "scalar"),
        ("%s = fadd TYPE %x, %last; %y = call TYPE @sin(TYPE %s)", NEON, "scalar", "scalar"),
    ],
)
def test_the_listing_and_the_finding_tell_what_a_loop_does(body, cpu, label, message):
    profile = spent_in_main_loop(emitted(body, cpu=cpu))
    lines = [line.plain for line in annotate_asm(profile, Options()).draw(None)]
    assert any(line.endswith(f"loop: {label}, 100.0%") for line in lines), lines
    (finding,) = findings(profile, Options()).findings
    assert message in finding.message
    assert (finding.cause, finding.advice) == (None, None)  # it has neither source nor IR


def words(*numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers)


NOP, RET = 0xD503201F, 0xD65F03C0
MOVES_TO_X19 = 0xD2800013, 0xF2A00013, 0xF2C00013, 0xF2E00013
X19_FROM_THE_GOT = 0x90000013, 0xF9400273
BLR_X19 = 0xD63F0260


@pytest.mark.parametrize("load", [MOVES_TO_X19, X19_FROM_THE_GOT])
@pytest.mark.parametrize(
    ("between", "callee"),
    [
        pytest.param([0xD63F0100], "sin", id="blr x8"),
        pytest.param([0xF9000013, 0xF100027F], "sin", id="str x19, [x0]; cmp x19, 0"),
        pytest.param([0xAA1303E8, 0xD2800033, 0xAA0803F3], "sin", id="to x8 and back"),
        pytest.param([0xAA1303E8, 0xD63F0120, 0xAA0803F3], None, id="in x8 during a call"),
        pytest.param([0x52800033], None, id="mov w19, 1"),
        pytest.param([0xA9404FE0], None, id="ldp x0, x19, [sp]"),
        pytest.param([0xF8008660], None, id="str x0, [x19], 8"),
        pytest.param([0xB4000040, 0xD2800033], None, id="on one path of two"),
        pytest.param([0xFFFFFFFF], None, id="an unknown instruction"),
    ],
)
def test_a_call_through_a_register_is_named_only_if_every_path_agrees(load, between, callee):
    references = {4 * index: "sin" for index in range(len(load))}
    call = listing(code_of(words(*load, *between, BLR_X19, RET), references)).instructions[-2]
    assert (call.flow, call.callee) == (Flow.CALL, callee)


def test_branches_show_offsets_and_relocations_show_names():
    data = words(0x90000008, 0x37FFFFE0, 0x97FFFFFE, 0x94000100, 0x14000000, 0xD65F0BFF)
    found = listing(code_of(data, {0: "table", 16: "_ZN1a1bEv"}))
    assert [(each.text, each.flow, each.callee) for each in found.instructions] == [
        ("adrp x8, table", Flow.NEXT, None),
        ("tbnz w0, #0x1f, 0x0", Flow.BRANCH, None),
        ("bl 0x0", Flow.CALL, "f"),
        ("bl 0x140c", Flow.CALL, None),
        ("b a::b", Flow.LEAVE, "_ZN1a1bEv"),
        ("retaa", Flow.LEAVE, None),
    ]
    (loop,) = found.loops
    assert loop.instructions == found.instructions[:2]


def test_any_bytes_give_a_listing_that_covers_them():
    generator = random.Random(4)
    for size in [0, 1, 2, 5, *[402] * 10]:
        references = {generator.randrange(size + 1): "x" for _ in range(30)}
        found = listing(code_of(generator.randbytes(size), references))
        ends = [0, *(each.end for each in found.instructions)]
        assert [*(each.offset for each in found.instructions), size] == ends
        assert all(loop.lanes is None or loop.lanes >= 0 for loop in found.loops)


@pytest.mark.parametrize(
    ("ending", "served"),
    [
        pytest.param(NOP, 16, id="it falls through"),
        pytest.param(0x54000060, 16, id="it may skip ahead"),
        pytest.param(0x14000003, 24, id="it jumps"),
        pytest.param(RET, 0, id="it returns"),
        pytest.param(0x14000000, 0, id="it makes a tail call"),
        pytest.param(0x54FFFFA1, 0, id="it closes a loop"),
    ],
)
def test_code_without_a_line_serves_what_runs_next_or_else_what_ran_before(ending, served):
    rows, unknown = range(0x1000, 0x1028, 8), 0x1008
    neighbours = Neighbours(rows, 0x1000, words(*[NOP] * 3, ending, *[NOP] * 4), "aarch64")
    best = next(at for at in neighbours.of(unknown) if at != unknown)
    assert rows[bisect_right(rows, best) - 1] == 0x1000 + served
