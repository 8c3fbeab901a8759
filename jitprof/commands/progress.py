"""A spinner for long work. It shows only on a terminal, and only after a delay."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from jitprof.errors import printable

_DELAY_SECONDS = 0.7


@contextmanager
def working_on(task: str) -> Iterator[None]:
    """Show `task` while the block runs. Nothing else may write to the terminal meanwhile."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    with ExitStack() as shown:
        timer = threading.Timer(_DELAY_SECONDS, _show, [task, shown])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def _show(task: str, shown: ExitStack) -> None:
    from rich.console import Console  # these are slow to import, and most work ends sooner
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    progress = Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    progress.add_task(printable(task), total=None)
    shown.enter_context(progress)
