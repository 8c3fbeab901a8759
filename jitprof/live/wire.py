"""The layout of requests and replies, as in native/control.h."""

import struct

MARK = b"jpc1"
REQUEST = struct.Struct("<4sIIII4xQ")
REPLY = struct.Struct("<4sIIIQ")

LARGEST_REPLY = 2**28
TIMEOUT_SECONDS = 4
"""For each step of an exchange."""
