"""Made-up vmprof files, and every way to show an imported profile."""

import importlib
import io
import struct
from contextlib import suppress

from jitprof import JitprofError
from jitprof.analysis.options import Options
from jitprof.commands.export import _FORMATS
from jitprof.reports.annotate.asm import annotate_asm
from jitprof.reports.annotate.source import annotate
from jitprof.reports.views.by_name import VIEWS, write_json, write_text

MS = 10**6
NAMES = {10: b"py:main:1:a.py", 12: b"py:work:5:C:\\a.py", 9: b"n:ns::f:0:libx.so.1"}
SAMPLES = [
    (1, 50 * MS, [12, 10]),
    (2, 51 * MS, [10]),
    (1, 54 * MS, [9, 12, 10]),
    (2, 5000 * MS, [10]),
]
"""The thread, the time and the words of each."""


def vmprof_file(samples, version=7, mode=0, word="q", address="q"):
    """With a period of 1 ms."""
    parts = [struct.pack(f"<5{word}", 0, 3, 0, 1000, word != address)]
    parts += [bytes([5, 0, version, mode, 7]), b"cpython", struct.pack("<Bqq8x", 6, 10**9, 0)]
    for thread, time, words in samples:
        layout = f"<B2{word}{len(words) + 1}{address}"
        parts.append(struct.pack(layout, 1, 1, len(words), *words, thread))
        parts.append(struct.pack("<q", time) * (version == 7))
    for code, name in NAMES.items():
        parts += [struct.pack(f"<B{address}{word}", 2, code, len(name)), name]
    return b"".join([*parts, struct.pack("<Bqq8x", 3, 10**9 + 5, 0)])


def show_in_every_way(profile):
    options = Options()
    for view in (*VIEWS.values(), annotate, annotate_asm):
        with suppress(JitprofError):
            report = view(profile, options)
            write_text(report, io.StringIO())
            write_json("imported", report, io.StringIO())
    for name in _FORMATS:
        module = importlib.import_module(f"jitprof.reports.exports.{name}")
        if name == "pstats" and profile.unit == "count":
            continue  # it holds only seconds
        assert module.export(profile, options) or not profile.seconds
