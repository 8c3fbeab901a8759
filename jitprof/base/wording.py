"""Phrases that messages share."""


def counted(count: int, noun: str) -> str:
    """Such as "1 sample" or "1,200 samples". `noun` must take a plain "s"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    """Such as "1.25 ms"."""
    for unit, scale in (("ns", 1e9), ("us", 1e6), ("ms", 1e3), ("s", 1)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:,.0f} s"
