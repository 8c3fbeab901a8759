"""Annotated source and machine code."""
