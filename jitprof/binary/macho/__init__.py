"""Mach-O, the format of macOS: its libraries, and the object files that LLVM makes for it."""
