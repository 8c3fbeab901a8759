"""Calling libjitprof, patching Python objects and reading this process's memory."""
