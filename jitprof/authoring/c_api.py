"""Where a C compiler finds jitprof."""

import os

from jitprof.base import host

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def get_include() -> str:
    """The folder that holds jitprof.h."""
    return os.path.join(_PACKAGE, "include")


def get_library() -> str:
    """The path of libjitprof, which needs no Python."""
    return os.path.join(_PACKAGE, host.LIBRARY)
