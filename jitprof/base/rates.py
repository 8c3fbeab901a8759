"""The rates and modes of sampling. The launcher uses this, so it imports little."""

from jitprof.errors import UsageError

# A prime, so that the samples do not fall in step with work that repeats each millisecond.
DEFAULT_RATE = 997
# A signal alone costs some 15 µs, which is a third of this rate's period.
HIGHEST_RATE = 20_000
MODES = ("cpu", "wall")


def check_rate(rate: int) -> None:
    """Raise `UsageError` unless `rate` is an integer that jitprof can sample at."""
    if isinstance(rate, bool) or not hasattr(rate, "__index__") or not 1 <= rate <= HIGHEST_RATE:
        raise UsageError(
            f"the rate must be a whole number from 1 to {HIGHEST_RATE} samples a second, "
            f"not {rate!r}"
        )
