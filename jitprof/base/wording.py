"""Phrases that messages share."""


def counted(count: int, noun: str) -> str:
    """Such as "1 sample" or "1,200 samples". `noun` must take a plain "s"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
