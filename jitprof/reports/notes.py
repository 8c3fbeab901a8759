"""What a reader must know before trusting a profile."""

from jitprof.model import Profile

_NOTABLE_SECONDS, _NOTABLE_SHARE = 0.1, 0.25


def notes_on(profile: Profile) -> list[str]:
    notes = [warning for run in profile._runs for warning in run.warnings]
    unfinished = [run.path for run in profile._runs if not run.finished]
    if unfinished:
        others = f" (and {len(unfinished) - 1} more)" if len(unfinished) > 1 else ""
        notes.append(
            f"{unfinished[0]}{others} is unfinished: the process ended abruptly, or still runs"
        )
    unsampled = profile.unsampled_seconds
    if unsampled > max(_NOTABLE_SECONDS, _NOTABLE_SHARE * (profile.seconds + unsampled)):
        notes.append("much time is unsampled: threads live only milliseconds, or block SIGURG")
    return list(dict.fromkeys(notes))
