"""What got slower or faster between two sets of runs."""
