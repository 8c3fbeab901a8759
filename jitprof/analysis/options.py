"""What a user can ask of a view."""

from dataclasses import dataclass, replace

from jitprof.analysis.folding import fold
from jitprof.analysis.process_names import under_processes
from jitprof.model.profile import Profile


@dataclass(frozen=True)
class Options:
    folded: bool = True
    """Show the user's code only: see `folding`."""
    abridged: bool = True
    """Leave out the rows that a reader would skip, unless `limit` says how many to keep."""
    limit: int | None = None
    function: str | None = None
    by_process: bool = False

    def apply(self, profile: Profile) -> Profile:
        """The stacks and frames of `profile` that a view should show."""
        shown = fold(profile) if self.folded else profile
        if self.by_process:
            return replace(shown, stacks=tuple(under_processes(shown, shown.stacks)))
        return shown

    def rows(self, usual: int) -> int | None:
        """How many rows to keep in a view that usually has `usual`; None for all."""
        return self.limit or (usual if self.abridged else None)
