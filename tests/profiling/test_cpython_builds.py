"""What depends on how CPython was built. .ci/builds runs it on the kinds that people install."""

import os
import sys
from collections import Counter

import pytest

import jitprof
from support.programs import profile_program
from support.stacks import assert_complete, names, seconds, under, user_frames

pytestmark = pytest.mark.short

WORK = """
    import gc, time

    def key(word):
        return word[::-1].upper()

    def interpret():
        words = [str(number * 7919) for number in range(3000)]
        return {word: len(word) for word in sorted(words, key=key)}

    def collect():
        gc.collect()

    kept = [[number] for number in range(100_000)]
    for function in (interpret, collect):
        end = time.thread_time() + 0.4
        while time.thread_time() < end:
            function()
    """


@pytest.fixture(scope="module")
def stacks(tmp_path_factory):
    return profile_program(tmp_path_factory.mktemp("builds"), WORK).stacks


def is_cpythons(frame):
    path = frame.library or ""
    return path == os.path.realpath(sys.executable) or "/libpython3" in path


def test_all_of_cpythons_own_code_folds_into_the_python_function_that_it_runs(stacks):
    inside = [stack for stack in under(stacks, "interpret") if is_cpythons(stack.frames[-1])]
    assert seconds(inside) > 0.2
    assert {stack.state for stack in inside} <= {"interpreter", "gc"}
    assert not any(is_cpythons(frame) for stack in inside for frame in user_frames(stack.frames))


def test_stacks_are_whole_and_python_frames_are_in_their_order(stacks):
    assert_complete(under(stacks, "interpret"), at_least=0.97)
    callbacks = {names(stack, "python") for stack in under(stacks, "key") if stack.complete}
    assert callbacks == {("<module>", "interpret", "key")}


def test_the_collector_is_found(stacks):
    states = Counter()
    for stack in under(stacks, "collect"):
        states[stack.state] += stack.seconds
    assert states["gc"] > 0.9 * states.total() > 0


def test_a_stack_that_is_asked_for_has_no_native_frame_outside_the_plumbing():
    (frames,) = map(lambda _: jitprof.dump_stack(), [0])  # noqa: C417 - for a call through C
    own = [frame for frame in frames if is_cpythons(frame)]
    assert own
    assert all(frame.plumbing for frame in own)


def test_a_fork_brings_no_warning_of_threads_and_sampling_goes_on(tmp_path):
    source = """
        import os, time

        def after():
            end = time.thread_time() + 0.2
            while time.thread_time() < end:
                sum(range(1000))

        os.register_at_fork(after_in_parent=lambda: [str(each) for each in range(9)])
        for _ in range(3):
            os.waitpid(os.fork() or os._exit(0), 0)
        after()
        """
    assert seconds(under(profile_program(tmp_path, source).stacks, "after")) > 0.15
