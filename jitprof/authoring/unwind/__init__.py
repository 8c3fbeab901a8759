"""Unwind rules: from offsets, from object files and from machine code."""
