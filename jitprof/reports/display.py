"""A profile as IPython shows it."""

import html

from jitprof.analysis.options import Options
from jitprof.model.profile import Profile
from jitprof.reports.html.page import profile_page
from jitprof.reports.views.summary import summary

_STYLE = 'style="width: 100%; height: 860px; border: 0; resize: vertical"'


def as_frame(profile: Profile) -> str:
    """The report in an iframe, which keeps its styles apart from the notebook's."""
    page = html.escape(profile_page(profile, Options()))
    return f'<iframe title="Profile" sandbox="allow-scripts" {_STYLE} srcdoc="{page}"></iframe>'


def as_text(profile: Profile) -> str:
    """The summary, without the command that it suggests next."""
    *lines, _next_command = summary(profile, Options()).draw(None)
    return "\n".join(line.plain for line in lines)
