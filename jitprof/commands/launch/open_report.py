"""`jitprof run --open`: the HTML report, beside the recording and in the browser."""

import webbrowser
from pathlib import Path

from jitprof.analysis.options import Options
from jitprof.commands.progress import working_on
from jitprof.commands.saving import save, why_not_replaceable
from jitprof.errors import RecordingError, warn_once
from jitprof.model.profile import Profile
from jitprof.reports.html.page import profile_page


def open_report(profile: Profile, recording: str) -> None:
    """Write `recording`.html and open it. Raises if that would replace anything but an export."""
    path = f"{recording}.html"
    if problem := why_not_replaceable(path):
        raise RecordingError(f"{path} {problem}; write the report with `jitprof export -f html`")
    with working_on("Making the report"):
        page = profile_page(profile, Options())
    save(path, page.encode(), made_from=[run.path for run in profile._runs])
    is_open = webbrowser.open(Path(path).absolute().as_uri())
    warn_once(f"the report is {path}{'' if is_open else '; no browser was found to open it'}")
