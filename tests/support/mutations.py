"""Changing a recording's fields while its checksums hold, and showing the result in every way."""

import io
from contextlib import suppress

from jitprof import JitprofError
from jitprof.analysis.options import Options
from jitprof.loading.load import profile_of
from jitprof.model.selection import EVERYTHING, Selection
from jitprof.recording.constants import Tag
from jitprof.recording.format import HEADER_SIZE, Fields, pack_record
from jitprof.recording.framing import Records
from jitprof.recording.source import decompress
from jitprof.reports.annotate.asm import annotate_asm
from jitprof.reports.annotate.source import annotate
from jitprof.reports.exports.folded import folded_lines
from jitprof.reports.views.by_name import VIEWS, write_json, write_text
from support.sources import compress, source_payload

_EDGES = [0, 1, 2, 8, 0x7F, 0xFF, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**63, 2**64 - 1]
_TEXTS = [b"\0", b"\x1b[2J", b"\xed\xa0\x80", b"\xff", b"\n", b"/", b"<", b"_Z", b" "]
_SELECTIONS = [EVERYTHING] * 3 + [Selection(0.02, 3.2), Selection(threads=("MainThread",))]


def mutated(data, chance):
    records = [[tag, bytearray(payload)] for tag, payload in Records(data, HEADER_SIZE)]
    for _ in range(chance.randint(1, 6)):
        tag = chance.choice(sorted({tag for tag, _ in records}))  # rare kinds are as likely
        at = chance.choice([at for at, record in enumerate(records) if record[0] == tag])
        match chance.randrange(12):
            case 0:
                del records[at]
            case 1:
                records.insert(chance.randint(1, len(records)), [tag, records[at][1].copy()])
            case 2:
                records[at][0] = chance.choice(list(Tag))
            case 3 | 4 | 5 if tag == Tag.SOURCE:
                with suppress(ValueError):
                    records[at][1] = _with_other_source(records[at][1], chance)
            case _:
                _change(records[at][1], chance.choice(records)[1], chance)
    return data[:HEADER_SIZE] + b"".join(pack_record(tag, bytes(each)) for tag, each in records)


def show_in_every_way(data, chance):
    """False if it was refused."""
    try:
        profile = profile_of([("fuzzed", data)], chance.choice(_SELECTIONS))
    except JitprofError:
        return False
    folded, abridged, by_process = (chance.random() < 0.5 for _ in range(3))
    options = Options(folded, abridged, by_process=by_process)
    for view in (*VIEWS.values(), annotate, annotate_asm):
        with suppress(JitprofError):
            report = view(profile, options)
            write_text(report, io.StringIO())
            write_json("fuzzed", report, io.StringIO())
            list(report.draw(40))
    list(folded_lines(options.apply(profile)))
    assert sum(len(line.ends_ns) for line in profile._timeline()) == profile.samples
    return True


def _change(payload, other, chance):
    # Most numbers are at the front, and aligned.
    at = chance.choice([4 * chance.randrange(16), chance.randrange(len(payload) + 1)])
    width = chance.choice([1, 4, 4, 8])
    match chance.randrange(8):
        case 0:
            del payload[at:]
        case 1:
            payload[at : at + 8] = other[:8]  # another record's id
        case 2:
            text = chance.choice(_TEXTS)
            payload[at : at + len(text)] = text
        case kind:
            nearby = int.from_bytes(payload[at : at + width], "little") + chance.randint(-4, 4)
            value = nearby if kind < 5 else chance.choice(_EDGES)
            payload[at : at + width] = (value % 256**width).to_bytes(width, "little")


def _with_other_source(payload, chance):
    fields = Fields(memoryview(bytes(payload)))
    file, lines = fields.text(), (decompress(fields.blob()) or "").split("\n")
    at = chance.randrange(len(lines))
    lines[at : at + chance.choice([0, 1, 99])] = [
        chance.choice(["", "\0", "\ud800", "\r\f", "(" * 300, "-" * 9000 + "1", "x" + "+x" * 9000])
    ]
    return bytearray(source_payload(file, compress("\n".join(lines))))
