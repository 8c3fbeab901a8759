"""The host system, paths, labels and other small things that every layer uses."""
