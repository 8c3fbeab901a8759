"""What a user can ask of a view."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import filter as matching
from itertools import repeat

from jitprof.analysis.folding import folding
from jitprof.analysis.libraries import LibraryFolding, library_folding
from jitprof.analysis.owners import owners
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
        tree, listed = profile._tree, list(stacks)
        if not (self.folded or self.by_process):
            return listed
        return list(map(Stack._moved, listed, repeat(tree), self.nodes(profile, listed)))

    def nodes(self, profile: Profile, stacks: Sequence[Stack]) -> list[int]:
        """The nodes of `shown`, which take far less time than its rows."""
        nodes = [each._node for each in stacks]
        if self.folded:
            nodes = self.libraries(profile).nodes(folding(profile._tree).nodes(stacks))
        return under_processes(profile, stacks, nodes) if self.by_process else nodes

    def libraries(self, profile: Profile) -> LibraryFolding:
        """How libraries fold. Those of `function` do not, unless the user has one of that name."""
        is_open = not self.folded or self._asks_for_a_library(profile)
        return library_folding(
            profile._tree, frozenset(EVERY_PACKAGE if is_open else self.packages)
        )

    def notes(self, profile: Profile) -> Iterator[str]:
        """Sentences on where libraries fold otherwise than the reader may expect."""
        if self.folded and self._asks_for_a_library(profile):
            yield (
                f"libraries are unfolded to show {self.function}, so its self time leaves out"
                " the functions that it calls"
            )
        frames = profile._tree.distinct_frames if self.packages else ()
        sampled = set(filter(None, map(owners(profile._tree).package_of, frames)))
        for pattern in self.packages:
            if pattern not in EVERY_PACKAGE and not matching(sampled, pattern):
                yield f"--show {pattern} matches no sampled package; give the name that is imported"

    def _asks_for_a_library(self, profile: Profile) -> bool:
        if self.function is None:
            return False
        frames = profile._tree.distinct_frames
        names = names_meant(self.function, [each.name for each in frames])
        may_fold = library_folding(profile._tree, frozenset(self.packages)).may_fold
        return bool(names) and all(may_fold(each) for each in frames if each.name in names)

    def rows(self, usual: int) -> int | None:
        """How many rows to keep in a view that usually has `usual`; None for all."""
        return self.limit or (usual if self.abridged else None)
