"""`jitprof top`: sums of the samples that arrive, a view of them, and the terminal."""
