"""private_file_posix.py for Windows. Rights and sharing match the recorder's own files."""

import ctypes
import msvcrt
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, wintypes

assert sys.platform == "win32"

_READ_AND_WRITE, _SHARE_READ_AND_DELETE, _OPEN_ALWAYS, _NORMAL_FILE = 0xC0000000, 5, 4, 0x80
_SHARING_VIOLATION = 32
_THIS_PROCESS_TOKEN, _TOKEN_USER = wintypes.HANDLE(-4), 1
_SDDL_REVISION, _DACL = 1, 4

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_security = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel.CreateFileW.restype = ctypes.c_ssize_t


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (
        ("size", wintypes.DWORD),
        ("rights", wintypes.LPVOID),
        ("is_inherited", wintypes.BOOL),
    )


def claim(path: str) -> int:
    with _owner_only() as rights:
        attributes = _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), rights, False)
        access, sharing = wintypes.DWORD(_READ_AND_WRITE), _SHARE_READ_AND_DELETE
        file = _kernel.CreateFileW(
            path, access, sharing, byref(attributes), _OPEN_ALWAYS, _NORMAL_FILE, None
        )
        if file == -1 and ctypes.get_last_error() == _SHARING_VIOLATION:
            raise BlockingIOError
        _check_result(file != -1)
    return msvcrt.open_osfhandle(file, os.O_APPEND | os.O_NOINHERIT)


def restrict_to_owner(descriptor: int, path: str) -> None:
    with _owner_only() as rights:
        _security.SetFileSecurityW(path, _DACL, rights)  # some file systems keep none


@contextmanager
def _owner_only() -> Iterator[wintypes.LPVOID]:
    rights = wintypes.LPVOID()
    convert = _security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    _check_result(convert(f"D:P(A;;GA;;;{_this_user()})", _SDDL_REVISION, byref(rights), None))
    try:
        yield rights
    finally:
        _kernel.LocalFree(rights)


def _this_user() -> str | None:
    # A TOKEN_USER begins with a pointer to the user's id, which follows it.
    user, size, text = (wintypes.LPVOID * 16)(), wintypes.DWORD(), wintypes.LPWSTR()
    get_information = _security.GetTokenInformation
    _check_result(
        get_information(_THIS_PROCESS_TOKEN, _TOKEN_USER, user, ctypes.sizeof(user), byref(size))
    )
    _check_result(_security.ConvertSidToStringSidW(wintypes.LPVOID(user[0]), byref(text)))
    try:
        return text.value
    finally:
        _kernel.LocalFree(text)


def _check_result(succeeded: object) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())
