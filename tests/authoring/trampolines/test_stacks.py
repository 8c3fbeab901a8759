"""What a profile shows of a trampoline."""

import ctypes

import pytest

import jitprof
from support.compilers import shared_library
from support.executable import profile_of
from support.stacks import assert_complete, names, samples, under

pytestmark = pytest.mark.portable

SOURCE = """
    typedef long function(long, long, long, long, long, long, long, long, long);
    long target(long count) {
        for (volatile long left = count; left > 0; left--)
            continue;
        return 1;
    }
    long caller(function *entry, long calls, long count) {
        long sum = 0;
        while (calls--)
            sum += entry(count, 0, 0, 0, 0, 0, 0, 0, 0);
        return sum;
    }
"""
SIGNATURES = {"registers": "long(long)", "stack": f"long({', '.join(['long'] * 9)})"}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return ctypes.CDLL(str(shared_library(tmp_path_factory.mktemp("stacks"), "stacks", SOURCE)))


def call_through(name, library, signature, calls, count):
    with jitprof.trampoline(jitprof.virtual_function(name), library.target, signature) as entry:
        address = ctypes.c_void_p(entry.address)
        return profile_of(lambda _: library.caller(address, calls, count), 0.3)


@pytest.mark.short
@pytest.mark.short_emulated
@pytest.mark.parametrize("signature", SIGNATURES.values(), ids=SIGNATURES)
def test_the_function_stands_between_the_caller_and_the_target(signature, library):
    stacks = under(call_through("règle", library, signature, calls=1, count=1_000_000), "target")
    assert_complete(stacks, at_least=1)
    assert {tuple((frame.name, frame.kind) for frame in stack.frames[-3:]) for stack in stacks} == {
        (("caller", "native"), ("règle", "virtual"), ("target", "native"))
    }


@pytest.mark.parametrize("signature", SIGNATURES.values(), ids=SIGNATURES)
def test_samples_inside_the_trampoline_are_complete_too(signature, library):
    stacks = call_through("brief", library, signature, calls=1_000_000, count=0)
    assert_complete(stacks, at_least=1)
    stacks = under(stacks, "brief")
    assert all("caller" in names(stack) for stack in stacks)
    assert samples(stacks) > samples(under(stacks, "target"))
