"""An imported thread's samples in time order, in the form that recordings have."""

from array import array
from collections.abc import Sequence
from dataclasses import replace

from jitprof.loading.foreign.imported import Imported
from jitprof.model.stacks import Stack
from jitprof.model.timeline import ThreadSamples
from jitprof.recording.samples import ALL_TIME, Batch, Span, totals_of

_NS = 1e-9


def thread_samples(
    stacks: Sequence[Stack],
    indices: "array[int]",
    ends_ns: Sequence[int],
    lengths_ns: Sequence[int],
) -> ThreadSamples:
    """`indices` point into `stacks`. `ends_ns` is sorted, and counts from the start of the run."""
    steps = array("Q", map(int.__sub__, ends_ns, [ends_ns[0], *ends_ns]))
    batch = Batch(
        thread=stacks[0].thread_id,
        period_ns=1,  # the lengths are no multiples of anything
        size=len(indices),
        first_ns=ends_ns[0],
        last_ns=ends_ns[-1],
        unit_ns=1,
        leaf_cells=indices.tobytes(),
        step_cells=steps.tobytes(),
        heavy=tuple(enumerate(length - 1 for length in lengths_ns)),
        names_nodes=True,
    )
    return ThreadSamples(stacks, 0, ALL_TIME, [batch], {}, {n: n for n in range(len(stacks))}, {})


def within(imported: Imported, span: Span) -> Imported:
    """Only the time that lies in `span`."""
    threads = []
    for each in imported.thread_samples or ():
        for samples, nanoseconds in totals_of(each.batches, {}, span).values():
            stacks = [
                each.stacks[node]._with(samples=count, seconds=nanoseconds[node] * _NS)
                for node, count in samples.items()
            ]
            indices = {node: index for index, node in enumerate(samples)}
            if stacks:
                threads.append(each._replace(stacks=stacks, span=span, index_of_node=indices))
    run = replace(
        imported.run,
        started=imported.run.started + max(0, span.start) * _NS,
        duration=span.overlap(0, round(imported.run.duration / _NS)) * _NS,
    )
    return Imported(run, [stack for each in threads for stack in each.stacks], threads)
