"""How far the estimates of sampled memory may be from the truth."""

import math
from collections.abc import Iterable
from typing import NamedTuple

STANDARD_ERRORS = 2


# Not a dataclass: the profiled program would wait for that module to load.
class Margins(NamedTuple):
    """Two standard errors of each estimate of the same name, and 0 for one that is exact.

    The truth lies within that of the estimate 19 times in 20.
    """

    bytes: int = 0
    blocks: int = 0
    peak_bytes: int = 0
    end_bytes: int = 0
    churned_bytes: int = 0

    @staticmethod
    def of_sum(parts: "Iterable[Margins | None]") -> "Margins | None":
        """The margins of a sum of estimates, which are unknown if those of any part are."""
        rows = []
        for part in parts:
            if part is None:
                return None
            rows.append(part)
        return Margins(*(round(math.hypot(*column)) for column in zip(*rows, strict=True)))
