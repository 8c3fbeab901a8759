"""From recordings and other profilers' files to a `Profile`."""
