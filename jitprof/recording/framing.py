"""Finding a file's records, and finding them again after damage."""

import re
import zlib
from collections.abc import Iterator
from itertools import islice

from jitprof.recording.constants import Tag
from jitprof.recording.format import CHECKED_BYTES, FRAME, MARK

_LIKELY_START = re.compile(re.escape(MARK) + rb"[^\0]\0")
# False starts may all claim the rest of the file. When checking them has cost this many passes over
# it, only records that are as cheap to check as to find are accepted.
_MOST_WASTED_PASSES = 8
_SMALL_RECORD = 4096
# A longer record that runs past the end of the file is taken for damage, and not for a torn tail.
_LARGEST_TORN_RECORD = 256 * 2**20
_MOST_ENDS_TRIED = 16


class Records:
    """Each whole record's tag and payload. A torn tail is no damage: it may still be written."""

    def __init__(self, data: bytes, start: int) -> None:
        self._data, self._view = data, memoryview(data)
        self._waste_left = _MOST_WASTED_PASSES * len(data)
        self._stream_end = 0
        self.end = start
        """The offset up to which records have been read."""
        self.damaged_parts = self.damaged_bytes = 0

    def __iter__(self) -> Iterator[tuple[int, memoryview]]:
        while self.end + FRAME.size <= len(self._data):
            at = self.end
            if end := self._end_of_record(at):
                self.end = end
                yield self._tag(at), self._view[at + FRAME.size : end]
            elif resume := self._end_of_damage(at):
                self.damaged_parts += 1
                self.damaged_bytes += resume - at
                self.end = resume
            else:
                return

    def _end_of_damage(self, at: int) -> int | None:
        """None if this is only a record that is not yet all written."""
        size = len(self._data)
        if end := next(
            (end for end in self._likely_ends(at) if self._checksum_holds(at, end)), None
        ):
            return end  # only its mark or a byte of its length was hit
        found = self._next_record(at + 1)
        if found < size and self._checksum_holds(at, found):  # or all of its length
            return found
        stated = self._stated_end(at)
        if stated is None:
            return self._unless_foreign(found)
        # What looks like a record before the stated end may be part of this one's payload.
        if stated > size:
            return found if self._is_written_stream(found) else None
        if found < stated and (stated == size or self._end_of_record(stated)):
            return stated
        return self._unless_foreign(found)

    def _likely_ends(self, at: int) -> Iterator[int]:
        """Where a record may begin that is, but for one byte, where this one's length points."""
        payload = at + FRAME.size
        stated = FRAME.unpack_from(self._data, at)[2]
        marks = islice(_LIKELY_START.finditer(self._data, payload), _MOST_ENDS_TRIED)
        for end in (*(match.start() for match in marks), len(self._data)):
            if ((end - payload) ^ stated).to_bytes(8).count(0) >= 7:
                yield end

    def _next_record(self, start: int) -> int:
        """The next whose checksum holds and after which another begins; or the end of the file."""
        for match in _LIKELY_START.finditer(self._data, start):
            at = match.start()
            end = self._stated_end(at)
            is_followed = end and MARK.startswith(self._data[end : end + len(MARK)])
            if is_followed and self._end_of_record(at):
                self._waste_left -= (end or at) - at  # it may be passed over yet
                return at
        return len(self._data)

    def _unless_foreign(self, at: int) -> int:
        """Another recording's numbers mean other things, and its end cannot be told."""
        is_foreign = at < len(self._data) and self._tag(at) == Tag.START
        return len(self._data) if is_foreign else at

    def _is_written_stream(self, at: int) -> bool:
        """Whether records run on from here to the end of a flush, or of the file."""
        while (end := self._stated_end(at)) and self._tag(at) != Tag.START:
            if end == len(self._data) or self._tag(at) == Tag.PROGRESS or at < self._stream_end:
                self._stream_end = max(self._stream_end, at)  # no part is walked twice
                return True
            at = end
        return False

    def _tag(self, at: int) -> int:
        return self._data[at + 2] | self._data[at + 3] << 8

    def _stated_end(self, at: int) -> int | None:
        if at + FRAME.size > len(self._data):
            return None
        mark, _, size, _ = FRAME.unpack_from(self._data, at)
        end: int = at + FRAME.size + size
        is_plausible = size <= _LARGEST_TORN_RECORD or end <= len(self._data)
        return end if mark == MARK and is_plausible else None

    def _end_of_record(self, at: int) -> int | None:
        end = self._stated_end(at)
        return end if end and end <= len(self._data) and self._checksum_holds(at, end) else None

    def _checksum_holds(self, at: int, end: int) -> bool:
        """Whether the checksum at `at` is that of a record that ends at `end`."""
        size = end - at - FRAME.size
        if size < 0 or size > max(self._waste_left, _SMALL_RECORD):
            return False
        _, tag, _, checksum = FRAME.unpack_from(self._data, at)
        head = FRAME.pack(MARK, tag, size, 0)[:CHECKED_BYTES]
        if checksum == zlib.crc32(self._view[at + FRAME.size : end], zlib.crc32(head)):
            return True
        self._waste_left -= size
        return False
