"""The `jitprof` command: one module per subcommand."""


def main(arguments: list[str] | None = None) -> int:
    """Run the command and return its exit status."""
    # A profiled program imports this package on its way to `launch`, and must not get argparse.
    from jitprof.commands.dispatch import dispatch

    return dispatch(arguments)
