"""Putting the page's files and its data into one document."""

import base64
import hashlib
import html
import json
import re
import sys
import zlib
from array import array
from collections.abc import Sequence
from importlib import resources
from string import Template

from jitprof.analysis.options import Options
from jitprof.model.profile import Profile
from jitprof.reports.html.data import PageData, comparison_data, profile_data
from jitprof.reports.html.findings import Fix

# Each comes after those that it imports, so joined they are one module with the imports left out.
_MODULES = (
    *("dom", "nodes", "profile", "selection", "header", "tree", "flame", "sizes", "timeline"),
    *("findings", "sorted", "tables", "machine", "source", "main"),
)
_IMPORT = re.compile(r'^import [^;]* from "\./\w+\.js";\n', re.MULTILINE)


def profile_page(profile: Profile, options: Options, fixes: Sequence[Fix] = ()) -> str:
    """The whole report as one HTML document. `profile` is not folded yet."""
    return _page(profile_data(profile, options, fixes))


def comparison_page(old: Profile, new: Profile, title: str, notes: Sequence[str] = ()) -> str:
    """A differential flame graph, of stacks whose frames have been matched."""
    return _page(comparison_data(old, new, title, notes))


def _page(data: PageData) -> str:
    script = "\n".join(_IMPORT.sub("", _asset(f"{name}.js")) for name in _MODULES)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    lengths = {name: len(column) for name, column in data.columns.items()}
    return Template(_asset("page.html")).substitute(
        policy=f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline';"
        " img-src data:",
        title=html.escape(data.title),
        style=_asset("page.css"),
        script=script,
        facts=_packed(json.dumps(data.facts | {"lengths": lengths}).encode()),
        columns=_packed(b"".join(map(_by_significance, data.columns.values()))),
    )


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _by_significance(column: "array[int]") -> bytes:
    """All the low bytes, then all the second ones, and so on. That compresses far better."""
    raw, places = column.tobytes(), range(column.itemsize)
    return b"".join(raw[at::4] for at in (places if sys.byteorder == "little" else places[::-1]))


def _packed(data: bytes) -> str:
    """Base64 also keeps users' text from ever being read as markup."""
    return base64.b64encode(zlib.compress(data)).decode()
