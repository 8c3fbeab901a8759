"""Which frames share one frame of the machine's stack."""

from jitprof.model.profile import Frame


def is_inlined_into(frame: Frame, caller: Frame) -> bool:
    """False if what it was inlined into has been folded away, leaving, say, a Python caller."""
    return frame.inlined and caller.kind in ("jit", "native", frame.kind)
