"""The host system, paths, labels and other small things that every layer uses."""

# This spares the launcher the import of `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

__version__ = "0.1.0"


class display:
    """How a `Profile` shows itself in IPython. The first use of a public name replaces both."""

    as_html: "Callable[[Any], str | None]" = lambda profile: None
    as_text: "Callable[[Any], str]" = repr
