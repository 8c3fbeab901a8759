"""Finding, in the profiled process, the text from which its code was made."""
