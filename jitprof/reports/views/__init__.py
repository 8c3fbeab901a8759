"""The views of `jitprof report`, one in each file."""
