"""What a user can ask of a view."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from jitprof.analysis.folding import folding
from jitprof.analysis.libraries import LibraryFolding, library_folding, profiled_packages
from jitprof.analysis.process_names import under_processes
from jitprof.base.variants import names_meant
from jitprof.model.profile import Profile
from jitprof.model.stacks import Stack

EVERY_PACKAGE = ("*",)


@dataclass(frozen=True)
class Options:
    folded: bool = True
    """Show the user's code only: see `folding` and `libraries`."""
    abridged: bool = True
    """Leave out the rows that a reader would skip, unless `limit` says how many to keep."""
    limit: int | None = None
    function: str | None = None
    by_process: bool = False
    packages: tuple[str, ...] = ()
    """Patterns for the libraries that are shown like the user's code."""

    def apply(self, profile: Profile) -> Profile:
        """`profile` with the frames that a view should show. Its stacks keep their order."""
        return replace(profile, stacks=tuple(self.shown(profile, profile.stacks)))

    def shown(self, profile: Profile, stacks: Iterable[Stack]) -> list[Stack]:
        """Some unfolded stacks of `profile`, as `apply` gives them."""
        if self.folded:
            tree = profile._tree
            folded, without_libraries = folding(tree).node, self.libraries(profile).node
            stacks = [x._moved(tree, without_libraries(folded(x._node, x.state))) for x in stacks]
        return under_processes(profile, stacks) if self.by_process else list(stacks)

    def libraries(self, profile: Profile) -> LibraryFolding:
        """How libraries fold. Those of `function` do not, unless the user has one of that name."""
        tree = profile._tree
        shown = profiled_packages(profile).union(self.packages if self.folded else EVERY_PACKAGE)
        if self.function is not None:
            names = names_meant(self.function, [each.name for each in tree.distinct_frames])
            meant = [each for each in tree.distinct_frames if each.name in names]
            if meant and all(map(library_folding(tree, shown).may_fold, meant)):
                shown = shown.union(EVERY_PACKAGE)
        return library_folding(tree, shown)

    def rows(self, usual: int) -> int | None:
        """How many rows to keep in a view that usually has `usual`; None for all."""
        return self.limit or (usual if self.abridged else None)
