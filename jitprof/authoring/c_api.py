"""Where a C compiler finds jitprof."""

import os

from jitprof.base import host


def get_include() -> str:
    """The folder that holds jitprof.h."""
    return os.path.join(host.PACKAGE_FOLDER, "include")


def get_library() -> str:
    """The path of libjitprof, which needs no Python."""
    return os.path.join(host.PACKAGE_FOLDER, host.LIBRARY)
