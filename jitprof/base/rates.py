"""The rates and modes of sampling. The launcher uses this, so it imports little."""

from jitprof.base import core_limits
from jitprof.errors import UsageError

DEFAULT_RATE = core_limits.DEFAULT_RATE
HIGHEST_RATE = core_limits.HIGHEST_RATE
MODES = ("cpu", "wall")


def check_rate(rate: int) -> None:
    """Raise `UsageError` unless `rate` is an integer that jitprof can sample at."""
    if isinstance(rate, bool) or not hasattr(rate, "__index__") or not 1 <= rate <= HIGHEST_RATE:
        raise UsageError(
            f"the rate must be a whole number from 1 to {HIGHEST_RATE} samples a second, "
            f"not {rate!r}"
        )
