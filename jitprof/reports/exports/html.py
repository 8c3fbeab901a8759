"""The HTML report as an export."""

from jitprof.analysis.options import Options
from jitprof.model.profile import Profile
from jitprof.reports.html.page import profile_page


def export(profile: Profile, options: Options) -> bytes:
    return profile_page(profile, options).encode()
