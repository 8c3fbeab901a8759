"""Reading the files of other profilers."""
