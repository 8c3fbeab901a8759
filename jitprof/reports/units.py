"""Writing an amount as seconds or, for a file that states no unit, as the count that it is."""

from jitprof.model.profile import Unit


def amount(value: float, unit: Unit) -> str:
    """For a column whose title is the unit."""
    if unit == "seconds":
        return f"{value:.3f}"
    return f"{value:,.3f}".rstrip("0").removesuffix(".")


def with_unit(value: float, unit: Unit) -> str:
    """For a sentence."""
    return f"{amount(value, unit)} s" if unit == "seconds" else f"count {amount(value, unit)}"
