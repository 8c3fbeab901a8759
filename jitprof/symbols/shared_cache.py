"""The system's libraries, which have no files: dyld maps one cache of them into every process."""

import ctypes
import struct
import sys

from jitprof.binary.macho.file import MachO
from jitprof.core import own_memory

_MAGIC = b"dyld_v1"
# Of dyld_cache_header: mappingOffset, imagesTextOffset and imagesTextCount.
_HEADER = struct.Struct("<16xI116xQQ")
_IMAGE = struct.Struct("<16sQ8x")  # its UUID, and its address before the cache was moved


def library(uuid: bytes) -> MachO | None:
    """None if this process's cache has no such build."""
    start = _start()
    header = own_memory.read(start, _HEADER.size)
    if not header.startswith(_MAGIC):
        return None
    mappings_at, images_at, count = _HEADER.unpack(header)
    moved_by = start - int.from_bytes(own_memory.read(start + mappings_at, 8), "little")
    addresses = dict(_IMAGE.iter_unpack(own_memory.read(start + images_at, count * _IMAGE.size)))
    if uuid not in addresses:
        return None
    address = addresses[uuid] + moved_by
    file = MachO(lambda offset, size: own_memory.read(address + offset, size))
    file.use_loaded_layout()
    return file if file.uuid == uuid else None


def _start() -> int:
    """0 if there is no cache."""
    if sys.platform != "darwin":
        return 0
    find = getattr(ctypes.CDLL(None), "_dyld_get_shared_cache_range", None)
    if find is None:  # it is not in Apple's public headers
        return 0
    find.restype = ctypes.c_size_t
    return int(find(ctypes.byref(ctypes.c_size_t())))
