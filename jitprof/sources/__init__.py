"""Finding, in the profiled process, the source text of its code."""
