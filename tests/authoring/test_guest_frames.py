"""Frames that C and generated code push, through jitprof.h."""

import ctypes
import struct

import pytest

import jitprof
from support.compilers import IS_WINDOWS, NATIVE_TESTS, guest_library
from support.executable import SPIN, Memory, arm64, keep_calling, profile_of
from support.guests import guests_seen_by
from support.platforms import IS_ARM
from support.stacks import assert_complete, assert_share, names, samples, under

pytestmark = pytest.mark.portable

SOURCE = r"""
#include <jitprof.h>
#include <setjmp.h>

#include "thread.h"

#ifdef AS_GENERATED_CODE
#undef jitprof_push
#undef jitprof_set_line
#undef jitprof_pop
#endif

enum { OUTER = 101, INNER, DOOMED, AFTER, LATE };
#define FUNCTION __attribute__((noinline))
#define NO_TAIL_CALL __asm__ volatile("")

/* In a register: the speed of a counter on the stack depends on where it lies. */
FUNCTION void spin(int count) {
    for (long i = 0, x = 3; i < count; i++)
#ifdef __aarch64__
        __asm__ volatile("mul %0, %0, %0" : "+r"(x));
#else
        __asm__ volatile("imul %0, %0" : "+r"(x));
#endif
}

FUNCTION void nested(int count) {
    jitprof_push(INNER);
    jitprof_set_line(22);
    spin(count);
    jitprof_pop(); /* a tail call */
}

FUNCTION void two_lines(int count) {
    jitprof_push(OUTER);
    jitprof_set_line(11);
    for (int i = 0; i < 3; i++)
        nested(count);
    jitprof_set_line(12);
    spin(count);
    jitprof_pop();
}

FUNCTION void from_one_frame(void (*probe)(void)) {
    jitprof_push(OUTER);
    jitprof_push(INNER);
    probe();
    jitprof_pop();
    probe();
    jitprof_pop();
    probe();
}

static jmp_buf catcher;
FUNCTION void throw_from(int depth) {
    jitprof_push(DOOMED);
    if (depth == 0)
        longjmp(catcher, 1);
    if (depth > 0)
        throw_from(depth - 1);
    jitprof_pop();
    NO_TAIL_CALL;
}

FUNCTION void relay(void (*probe)(void)) { probe(); NO_TAIL_CALL; }

FUNCTION void catch_all(void (*probe)(void)) {
    jitprof_push(OUTER);
    if (!setjmp(catcher))
        throw_from(3);
    relay(probe); /* its frame is where the first doomed one was */
    jitprof_push(AFTER);
    if (!setjmp(catcher))
        throw_from(3);
    jitprof_pop();
    probe();
    size_t depth = jitprof_depth();
    for (volatile int i = 0; i < 50000; i++) {
        if (!setjmp(catcher))
            throw_from(0);
        jitprof_unwind_to(depth);
    }
    probe();
    jitprof_pop();
    probe();
}

FUNCTION void probe_and_throw(void (*probe)(void), int depth) {
    jitprof_push(INNER);
    probe();
    if (depth == 0)
        longjmp(catcher, 1);
    if (depth > 0)
        throw_from(depth - 1);
    NO_TAIL_CALL;
}

FUNCTION void retry_after_deep_throws(void (*probe)(void)) {
    for (volatile int i = 0; i < 3; i++)
        if (!setjmp(catcher))
            probe_and_throw(probe, 2);
}

FUNCTION void retry_after_a_sample(void (*probe)(void)) {
    for (volatile int i = 0; i < 2; i++) {
        if (!setjmp(catcher))
            probe_and_throw(probe, 0);
        spin(200000000);
    }
}

FUNCTION void catch_in_the_same_frame(void (*probe)(void)) {
    jitprof_push(OUTER);
    size_t depth = jitprof_depth();
    jitprof_push(DOOMED);
    jitprof_push(DOOMED);
    jitprof_unwind_to(depth);
    jitprof_unwind_to(depth + 5);
    probe();
    jitprof_pop();
}

#ifdef __linux__
#include <ucontext.h>
static ucontext_t home, fiber;
static void on_fiber(void) { jitprof_push(DOOMED); swapcontext(&fiber, &home); }
static void *run_fiber(void *probe) {
    jitprof_push(OUTER);
    swapcontext(&home, &fiber);
    ((void (*)(void))probe)();
    jitprof_pop();
    ((void (*)(void))probe)();
    return NULL;
}

void with_a_fiber_above(void (*probe)(void)) {
    char stack[1 << 16]; /* the main thread's stack lies above any other's */
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&fiber, on_fiber, 0);
    join_thread(start_thread(run_fiber, probe));
}
#endif

FUNCTION void overflow(void (*probe)(void)) {
    jitprof_push(OUTER);
    for (int i = 0; i < 40000; i++)
        jitprof_push(INNER);
    probe();
    for (int i = 0; i < 40000; i++)
        jitprof_pop();
    probe();
    jitprof_pop();
    jitprof_pop(); /* one too many */
    probe();
}

FUNCTION void late(int count) { jitprof_push(LATE); spin(count); jitprof_pop(); NO_TAIL_CALL; }

static void *run_nested(void *count) { nested((int)(intptr_t)count); return NULL; }
void on_a_thread(int count) {
    join_thread(start_thread(run_nested, (void *)(intptr_t)count));
}
"""

for number, name in enumerate(["outer", "inner", "doomed", "after"], 101):
    jitprof.virtual_function(name, "guest.lang", id=number)


@pytest.fixture(scope="module", params=[[], ["-DAS_GENERATED_CODE"]], ids=["macros", "functions"])
def guest(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    return ctypes.CDLL(str(guest_library(folder, SOURCE, f"-I{NATIVE_TESTS}", *request.param)))


@pytest.mark.short
def test_guest_frames_stand_inside_the_native_frames_that_pushed_them(guest):
    stacks = under(profile_of(guest.two_lines, 0.4), "spin")
    assert_complete(stacks, at_least=1)
    assert_share(under(stacks, "inner"), stacks, 0.75)
    assert {tuple((f.name, f.line) for f in s.frames[-5:] if not f.plumbing) for s in stacks} == {
        (("two_lines", None), ("outer", 11), ("nested", None), ("inner", 22), ("spin", None)),
        (("two_lines", None), ("outer", 12), ("spin", None)),
    }


def test_one_native_frame_may_push_several(guest):
    assert guests_seen_by(guest.from_one_frame) == [["outer", "inner"], ["outer"], []]


def test_a_longjmp_leaks_no_frame(guest):
    assert guests_seen_by(guest.catch_all) == [["outer"], ["outer"], ["outer"], []]


def test_the_same_call_again_after_a_longjmp_starts_afresh(guest):
    assert guests_seen_by(guest.retry_after_deep_throws) == [["inner"]] * 3
    with jitprof.Profiler():
        assert guests_seen_by(guest.retry_after_a_sample) == [["inner"]] * 2


def test_unwinding_to_a_depth_needs_no_native_frame_to_end(guest):
    assert guests_seen_by(guest.catch_in_the_same_frame) == [["outer"]]


@pytest.mark.only_on("linux-x86_64")  # for where the stacks lie
def test_a_fiber_leaves_the_threads_own_frames_alone(guest):
    assert guests_seen_by(guest.with_a_fiber_above) == [["outer"], []]


def test_too_many_frames_are_marked_and_the_count_stays_right(guest):
    deep, shallow, empty = guests_seen_by(guest.overflow)
    assert "[too deep]" in deep
    assert (shallow, empty) == (["outer"], [])


@pytest.mark.only_on("linux-x86_64")
def test_guest_frames_work_on_threads_that_python_never_sees(guest):
    with jitprof.Profiler(rate=4000) as profiler:
        for _ in range(3):
            guest.on_a_thread(200_000_000)
    stacks = under(profiler.profile.stacks, "spin")
    assert {names(stack)[-3:] for stack in stacks} == {("nested", "inner", "spin")}


def test_a_function_may_be_named_after_it_has_been_sampled(tmp_path):
    guest = ctypes.CDLL(str(guest_library(tmp_path, SOURCE, f"-I{NATIVE_TESTS}")))
    assert under(profile_of(guest.late), "<function 105>")
    with jitprof.Profiler() as profiler:
        keep_calling(guest.late, 0.3)
        jitprof.virtual_function("named late", id=105)
    stacks = under(profiler.profile.stacks, "spin")
    assert {names(stack, "virtual") for stack in stacks} == {("named late",)}


def x86_64_guest(push, set_line, pop):
    def call(function):
        return b"\x48\xb8" + struct.pack("<Q", function) + b"\xff\xd0"  # mov rax; call rax

    # The first argument is in edi, or in ecx.
    keep, set_first, restore = ("89cb", "b9", "89d9") if IS_WINDOWS else ("89fb", "bf", "89df")
    parts = [
        bytes.fromhex(f"53 4883ec20 {keep} {set_first}66000000"),  # push rbx; sub rsp, 32; ...
        call(push) + bytes.fromhex(f"{set_first}09000000"),
        call(set_line) + bytes.fromhex(restore) + SPIN,
        call(pop) + bytes.fromhex("4883c420 5b c3"),
    ]
    return b"".join(parts)


def arm64_guest(push, set_line, pop):
    def call(function):
        movk_x16 = (0xF2800010 | n << 21 | (function >> 16 * n & 0xFFFF) << 5 for n in range(4))
        return arm64(*movk_x16, 0xD63F0200)  # blr x16

    parts = [
        arm64(0xA9BF7BF3, 0x2A0003F3, 0x52800CC0),  # stp x19, x30, [sp, #-16]!; w19 = w0; w0 = 102
        call(push) + arm64(0x52800120),  # w0 = 9
        call(set_line) + arm64(0x2A1303E0) + SPIN,  # w0 = w19
        call(pop) + arm64(0xA8C17BF3, 0xD65F03C0),  # ldp x19, x30, [sp], #16; ret
    ]
    return b"".join(parts)


def test_generated_code_pushes_and_pops_by_calling_the_library():
    core = ctypes.CDLL(jitprof.get_library())
    functions = core.jitprof_push, core.jitprof_set_line, core.jitprof_pop
    addresses = (ctypes.cast(function, ctypes.c_void_p).value for function in functions)
    code = (arm64_guest if IS_ARM else x86_64_guest)(*addresses)
    memory = Memory(code)
    with jitprof.register_code(memory.address, len(code), "compiled"):
        stacks = under(profile_of(memory.function()), "compiled")
    assert_complete(stacks, at_least=1)
    leaf = jitprof.Frame("inner", "virtual", "guest.lang", None, 9)
    in_guest = [stack for stack in stacks if stack.frames[-1] == leaf and stack.state == "jit"]
    assert samples(in_guest) > 0.98 * samples(stacks)
