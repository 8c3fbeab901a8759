"""The limits that every transport keeps."""

LARGEST_REPLY = 2**28
TIMEOUT_SECONDS = 4
"""For each step of an exchange."""
