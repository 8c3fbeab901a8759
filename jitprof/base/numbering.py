"""Small numbers that stand for values."""

from collections.abc import Hashable
from typing import TypeVar

K = TypeVar("K", bound=Hashable)


class Numbers(dict[K, int]):
    """Numbers keys from 0, as they are first asked for."""

    def __missing__(self, key: K) -> int:
        self[key] = number = len(self)
        return number
