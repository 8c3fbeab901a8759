"""Guest frames that a longjmp or an exception has left, with no call of jitprof_unwind_to."""

import ctypes
import shutil
import subprocess

import pytest

import jitprof
from support.compilers import guest_library, link_to_core
from support.executable import profile_of
from support.guests import guests_seen_by
from support.platforms import IS_EMULATED
from support.stacks import assert_complete, names, under

pytestmark = pytest.mark.also_on("aarch64")

DOUBT = "[guest frames in doubt]"

SOURCE = r"""
#include <jitprof.h>
#include <setjmp.h>

#ifdef AS_GENERATED_CODE
#undef jitprof_push
#undef jitprof_pop
#endif

#ifdef __cplusplus
#define EXPORT extern "C" __attribute__((noinline))
#define TRY(work) try { work; } catch (int) {}
#define THROW() throw 1
#else
#define EXPORT __attribute__((noinline))
static sigjmp_buf catcher;
#ifdef WITH_SIGNAL_MASK
#define TRY(work) if (!sigsetjmp(catcher, 1)) { work; }
#define THROW() siglongjmp(catcher, 1)
#else
#define TRY(work) if (!setjmp(catcher)) { work; }
#define THROW() longjmp(catcher, 1)
#endif
#endif

enum { LIVE = 201, DEAD, NEXT };
typedef void (*probe_t)(void);
#define NO_TAIL_CALL __asm__ volatile("")

static volatile int fails = 1;
EXPORT void fail(void) { if (fails) THROW(); }

EXPORT void call(int id, probe_t probe) {
    if (id) jitprof_push(id);
    if (id == DEAD) fail();
    probe();
    if (id) jitprof_pop();
    NO_TAIL_CALL;
}

static void call_twice(volatile int second, probe_t probe) __attribute__((noinline));
static void call_twice(volatile int second, probe_t probe) {
    jitprof_push(LIVE);
    for (volatile int i = 0; i < 2; i++)
        TRY(call(i ? second : DEAD, probe));
    jitprof_pop();
    NO_TAIL_CALL;
}

EXPORT void same_call_without_a_push(probe_t probe) { call_twice(0, probe); }
EXPORT void same_call_with_another_push(probe_t probe) { call_twice(NEXT, probe); }

static volatile int spins;
static void spin(void) { for (volatile int i = 0; i < spins; i++); }
EXPORT void work_after_a_jump(int count) { spins = count; call_twice(0, spin); }

EXPORT void pop_comes_next(probe_t probe) {
    jitprof_push(LIVE);
    jitprof_push(NEXT);
    TRY(call(DEAD, probe));
    jitprof_pop();
    probe();
    jitprof_pop();
    NO_TAIL_CALL;
}

EXPORT void catch_below_a_pusher(probe_t probe) {
    TRY(call(DEAD, probe));
    probe();
    NO_TAIL_CALL;
}

EXPORT void catcher_pushes_nothing(probe_t probe) {
    TRY(jitprof_push(LIVE); catch_below_a_pusher(probe); jitprof_pop());
    NO_TAIL_CALL;
}

EXPORT void pusher_is_the_catcher(probe_t probe) {
    jitprof_push(LIVE);
    TRY(jitprof_push(DEAD); fail(); jitprof_pop());
    probe();
    call(NEXT, probe);
    jitprof_pop();
    probe();
    jitprof_pop();
    probe();
    NO_TAIL_CALL;
}

EXPORT void catcher_says_which_go_on(probe_t probe) {
    jitprof_push(LIVE);
    size_t depth = jitprof_depth();
    TRY(jitprof_push(NEXT); jitprof_push(DEAD); fail());
    jitprof_unwind_to(depth + 1);
    probe();
    jitprof_unwind_to(depth - 1);
    NO_TAIL_CALL;
}

#ifdef __cplusplus
struct popper {
    const void *frame;
    ~popper() { jitprof_pop_in(frame); }
};

EXPORT void destructor_pops(probe_t probe) {
    jitprof_push(LIVE);
    TRY(jitprof_push(DEAD); popper guard{JITPROF_THIS_FRAME}; fail());
    probe();
    jitprof_pop();
    NO_TAIL_CALL;
}
#endif
"""

for number, name in enumerate(["live", "dead", "next"], 201):
    jitprof.virtual_function(name, "guest.lang", id=number)

BUILDS = {
    "longjmp": ["-U_FORTIFY_SOURCE"],
    "longjmp-functions": ["-DAS_GENERATED_CODE"],
    "siglongjmp": ["-DWITH_SIGNAL_MASK", "-U_FORTIFY_SOURCE", "-fno-plt"],
    "fortified": ["-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2", "-Wl,-z,now,-z,relro"],
    "exception": [],
    "exception-functions": ["-DAS_GENERATED_CODE"],
}


def build(kind, folder):
    if not kind.startswith("exception"):
        return ctypes.CDLL(str(guest_library(folder, SOURCE, *BUILDS[kind])))
    if IS_EMULATED or not shutil.which("c++"):
        pytest.skip("there is no C++ compiler for this machine")
    (folder / "guest.cpp").write_text(SOURCE)
    flags = ["-O2", "-shared", "-fPIC", f"-I{jitprof.get_include()}", *BUILDS[kind]]
    command = ["c++", *flags, "guest.cpp", *link_to_core(), "-o", "guest.so"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "guest.so"))


@pytest.fixture(scope="module", params=BUILDS)
def guest(request, tmp_path_factory):
    return build(request.param, tmp_path_factory.mktemp("guest"))


def test_the_same_call_again_does_not_revive_a_frame(guest):
    assert guests_seen_by(guest.same_call_without_a_push) == [["live"]]
    assert guests_seen_by(guest.same_call_with_another_push) == [["live", "next"]]


def test_samples_of_later_work_are_whole_and_without_the_frame(guest):
    stacks = under(profile_of(guest.work_after_a_jump, 0.05), "spin")
    assert {names(stack, "virtual") for stack in stacks} == {("live",)}
    assert_complete(stacks, at_least=1)


def test_a_pop_after_the_jump_takes_the_catchers_own_frame(guest):
    assert guests_seen_by(guest.pop_comes_next) == [["live"]]


def test_the_frames_of_the_catchers_callers_are_certain(guest):
    assert guests_seen_by(guest.catcher_pushes_nothing) == [["live"]]


def test_what_the_catcher_itself_pushed_since_is_in_doubt(guest):
    seen = guests_seen_by(guest.pusher_is_the_catcher)
    assert seen == [["live", DOUBT], ["live", DOUBT, "next"], [DOUBT], []]


def test_unwinding_to_a_depth_ends_the_doubt(guest):
    assert guests_seen_by(guest.catcher_says_which_go_on) == [["live", "next"]]


def test_a_frame_that_a_destructor_pops_leaves_no_doubt(tmp_path):
    assert guests_seen_by(build("exception", tmp_path).destructor_pops) == [["live"]]
