"""`jitprof.benchmark`: timing and profiling a function's steady state."""
