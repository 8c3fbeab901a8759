"""`python -m jitprof` is the `jitprof` command."""

import sys

from jitprof.commands import main

if __name__ == "__main__":
    if not sys.flags.safe_path:
        # `-m` put the working directory first, where a user's json.py would shadow the real one.
        del sys.path[0]
    sys.exit(main())
