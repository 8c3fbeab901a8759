"""Reading the source text in recordings, and writing whole files as earlier releases did."""

import zlib

from jitprof.recording.format import U32, encode_text, pack_text
from jitprof.recording.source import changed_files, shown_line


def compress(text):
    return zlib.compress(encode_text(text))


def source_payload(file, compressed):
    return pack_text(file) + U32.pack(len(compressed)) + compressed


def text_of(excerpts):
    """The lines that were kept of one file, in order, as reports show them."""
    lines = {number: line for each in excerpts for number, line in each.lines().items()}
    return "".join(shown_line(lines[number]) + "\n" for number in sorted(lines))


def texts(recording):
    """Of a run or of a recording's contents, by the file's last name."""
    return {
        file.replace("\\", "/").rpartition("/")[2]: text_of(excerpts)
        for file, excerpts in recording.sources.items()
        if file not in changed_files(recording.info)
    }
