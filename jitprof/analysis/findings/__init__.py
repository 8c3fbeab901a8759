"""Why code is slow, as far as its samples and machine code show, and what to try."""
