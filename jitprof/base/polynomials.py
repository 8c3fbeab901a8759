"""Sums of products, with whole coefficients."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

Factor = TypeVar("Factor", bound=tuple[Any, ...] | str)
Polynomial = Mapping[tuple[Factor, ...], int]
"""The coefficient of each product, whose factors are sorted. The constant's key is empty."""


def plus(one: Polynomial[Factor], other: Polynomial[Factor], times: int = 1) -> Polynomial[Factor]:
    """`one + times * other`, without terms that are zero."""
    total = dict(one)
    for factors, coefficient in other.items():
        total[factors] = total.get(factors, 0) + times * coefficient
    return {factors: coefficient for factors, coefficient in total.items() if coefficient}


def product(one: Polynomial[Factor], other: Polynomial[Factor]) -> Polynomial[Factor]:
    """`one * other`."""
    total: Polynomial[Factor] = {}
    for factors, times in one.items():
        total = plus(total, {tuple(sorted(factors + x)): n for x, n in other.items()}, times)
    return total


def factors_in(polynomial: Polynomial[Factor]) -> Iterator[Factor]:
    """Each factor of each term."""
    return (factor for factors in polynomial for factor in factors)
