"""From sampled addresses to frames with names and lines."""
