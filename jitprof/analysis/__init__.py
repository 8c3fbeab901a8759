"""Folding, findings and comparison: a `Profile` in, data out."""
