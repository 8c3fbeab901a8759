"""Recording this process: the profiler, its threads and children, and the control server."""
