"""Writing a stream from a running process to a file, for `attach`."""

import os
import struct
import sys
from contextlib import AbstractContextManager, suppress

from jitprof.errors import FileAccessError, RecordingError, writing
from jitprof.live.remote_source import RemoteSource
from jitprof.profiling.finish import symbol_records
from jitprof.recording import constants, earlier, format
from jitprof.recording.constants import Tag
from jitprof.recording.contents import Contents, parse, read_file
from jitprof.recording.ending import ATTACHED_KEY
from jitprof.recording.family import CHILDREN_CPU_KEY, is_recording
from jitprof.recording.format import Fields, pack_record
from jitprof.recording.framing import Records
from jitprof.recording.info import info_record
from jitprof.recording.source import NO_SOURCE_KEY
from jitprof.symbols.libraries import NativeNames

if sys.platform == "win32":
    from jitprof.live.private_file_windows import claim, restrict_to_owner
else:
    from jitprof.live.private_file_posix import claim, restrict_to_owner

_PROGRESS_FLAGS = struct.Struct("<24xI")


class RecordingFile(AbstractContextManager["RecordingFile"]):
    """Creating one locks the path. An earlier recording becomes FILE~ when the first bytes come.

    All methods raise `FileAccessError` or `RecordingError` if the file cannot be written.
    """

    def __init__(self, path: str, source: RemoteSource, with_source: bool) -> None:
        self._path, self._source, self._with_source = path, source, with_source
        self._is_new = not os.path.lexists(path)
        self.has_begun = False
        self._unread = self._last_progress = b""
        if os.path.exists(path) and not os.path.isfile(path):
            raise FileAccessError(f"cannot write {path}: it is not a regular file")
        with writing(path):
            try:
                self._descriptor = claim(path)
            except BlockingIOError:
                message = f"cannot write {path}: another process is recording to it"
                raise FileAccessError(message) from None
            if os.fstat(self._descriptor).st_size and not is_recording(path):
                os.close(self._descriptor)
                cause = "it exists and is not a recording; choose another name"
                raise RecordingError(f"cannot write {path}: {cause}")

    def add(self, data: bytes) -> None:
        """Append the stream's next bytes, but no partial record: it would swallow later ones."""
        self._unread += data
        if not self.has_begun:
            if len(self._unread) < format.HEADER_SIZE:
                return
            self._begin(self._unread[: format.HEADER_SIZE])
            self._unread = self._unread[format.HEADER_SIZE :]
        records = Records(self._unread, 0)
        self._write(b"".join(self._filtered(tag, payload) for tag, payload in records))
        self._unread = self._unread[records.end :]

    def finish(self, children_cpu_ns: int) -> None:
        """Append what the process does not send: the end of the recording, symbols and source."""
        self._write(self._stopped_progress() + info_record(ATTACHED_KEY, "1"))
        if children_cpu_ns > 0:
            self._write(info_record(CHILDREN_CPU_KEY, str(children_cpu_ns)))
        contents = parse(read_file(self._path), self._path)
        self._write(symbol_records(contents, NativeNames()) + self._source_records(contents))

    def __exit__(self, *exception: object) -> None:
        if self._is_new and not self.has_begun:
            with suppress(OSError):
                os.unlink(self._path)
        os.close(self._descriptor)

    def _begin(self, header: bytes) -> None:
        format.check_header(header, self._path)
        with writing(self._path):
            if os.fstat(self._descriptor).st_size:
                earlier.keep(self._path).commit()
                kept, self._descriptor = self._descriptor, claim(self._path)
                os.close(kept)
            restrict_to_owner(self._descriptor, self._path)
        self._write(header)
        self.has_begun = True

    def _filtered(self, tag: int, payload: memoryview) -> bytes:
        if tag == Tag.PROGRESS:
            self._last_progress = bytes(payload)
        is_code = not self._with_source and self._source.command_code is not None
        if tag == Tag.INFO and is_code and Fields(payload).text() == "command":
            return info_record("command", "-c ...")
        return pack_record(tag, bytes(payload))

    def _stopped_progress(self) -> bytes:
        """The final progress record, if the process ended before it could send one."""
        last = self._last_progress
        (flags,) = _PROGRESS_FLAGS.unpack_from(last) if last else (constants.STOPPED,)
        if flags & constants.STOPPED:
            return b""
        before, after = last[: _PROGRESS_FLAGS.size - format.U32.size], last[_PROGRESS_FLAGS.size :]
        return pack_record(
            Tag.PROGRESS, before + format.U32.pack(flags | constants.STOPPED) + after
        )

    def _source_records(self, contents: Contents) -> bytes:
        if self._with_source and NO_SOURCE_KEY not in contents.info:
            return self._source.records(contents)
        return info_record(NO_SOURCE_KEY, "1")

    def _write(self, data: bytes) -> None:
        with writing(self._path):
            while data:
                data = data[os.write(self._descriptor, data) :]
