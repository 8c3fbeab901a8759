"""An interpreter whose code lies in several segments, as BOLT leaves it."""

import struct

import pytest

import jitprof
from jitprof.recording.constants import Tag
from jitprof.recording.format import pack_text
from support.recordings import Recording

pytestmark = pytest.mark.portable


def test_every_segment_of_the_interpreters_file_folds_and_no_other_library_does(tmp_path):
    recording = Recording(interpreter_code="1")
    for code, path in enumerate(["/opt/bin/python3", "/opt/bin/python3", "/opt/libwork.so"], 1):
        numbers = struct.pack("<QQQQQI", code, 0, code << 20, 0, 0, 0)
        recording.add(Tag.LIBRARY, numbers + pack_text("id") + pack_text(path))
    recording.region(9, "caller").nodes([(0, 0, 9), (1, 0, 1), (1, 0, 2), (1, 0, 3)])
    recording.samples((2, 1), (3, 2), (4, 3)).progress(3)
    stacks = jitprof.load(recording.write(tmp_path / "bolt.jitprof")).stacks
    assert {
        stack.frames[-1].name: (stack.frames[-1].plumbing, stack.state) for stack in stacks
    } == {
        "python3+0x100000": (True, "interpreter"),
        "python3+0x200000": (True, "interpreter"),
        "libwork.so+0x300000": (False, "native"),
    }
