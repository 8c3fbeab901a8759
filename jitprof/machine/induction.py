"""How a loop's addresses and counter advance, and what sampled registers make of that."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from statistics import median_low
from typing import NamedTuple

from jitprof.base.polynomials import factors_in, plus, product
from jitprof.machine.aarch64 import effects as aarch64
from jitprof.machine.effects import Location, Sum
from jitprof.machine.instruction import Flow, Instruction, Role
from jitprof.machine.loops import Loop
from jitprof.machine.x86_64 import effects as x86_64
from jitprof.model.sampled_code import Code
from jitprof.recording.registers import LARGE, PAGE, RegisterSample, Value

_EFFECTS = {"aarch64": aarch64.effect_of, "x86_64": x86_64.effect_of}
_FEWEST_SAMPLES = 4
_MOST_TERMS, _MOST_FACTORS = 12, 3
_MOST_UNROLLED = 16


class Access(NamedTuple):
    """An instruction that uses memory."""

    instruction: Instruction
    address: Sum
    step: Sum
    """How far the address moves in one pass, not counting what depends on loaded values."""


class Induction:
    """Each value in one pass through a loop, in terms of those at its header.

    It follows the instructions in order, whatever the branches do, so all it gives are estimates.
    """

    def __init__(self, code: Code, loop: Loop) -> None:
        self._loop, self._inside = loop, {each.offset for each in loop.instructions}
        own = {each.offset for each in loop.own_instructions}
        self.samples = [each for each in code.registers if each.offset in own]
        self._values: dict[Location, Sum] = {}
        self._unknowns = 0
        self._exit_tests: list[Sum] = []
        addresses, compared = [], None
        for each in sorted(loop.instructions, key=lambda x: (x.offset < loop.header, x.offset)):
            effect = _EFFECTS[code.architecture](each)
            if effect.compares is not None:
                compared = self._evaluated(effect.compares)
            if effect.address and each.offset in own:
                addresses.append((each, self._evaluated(effect.address)))
            if compared and self._leaves(each):
                self._exit_tests.append(compared)
            self._values |= {x: self._evaluated(value) for x, value in effect.writes.items()}
        self.accesses = [Access(each, address, self._step(address)) for each, address in addresses]

    @property
    def exits(self) -> int:
        """The branches that leave it."""
        return sum(map(self._leaves, self._loop.own_instructions))

    @cached_property
    def copies(self) -> int:
        """How many times the compiler has unrolled it."""
        moving = [each.instruction for each in self.accesses if each.step]
        # A copy may reuse what the last one loaded, but each makes its own stores.
        stores = [each for each in moving if Role.STORE in each.roles]
        repeats = math.gcd(*Counter(each.mnemonic for each in stores or moving).values())
        steps = (self._step(each).get((), 0) for each in self._exit_tests)
        copies = math.gcd(repeats, *steps)
        return copies if 0 < copies <= _MOST_UNROLLED else 1

    def stride(self, access: Access) -> int | None:
        """In bytes, from one iteration of a scalar loop to the next, as most samples have it."""
        if not any(factors_in(access.step)):
            return abs(access.step.get((), 0)) // self.copies
        found = [abs(x) for each in self.samples if (x := _about(access.step, each)) is not None]
        return median_low(found) // self.copies if len(found) >= _FEWEST_SAMPLES else None

    @cached_property
    def iterations(self) -> int | None:
        """About the most that the source's loop makes at a time."""
        each_pass = self.copies * (self._loop.lanes or 1)
        passes = [found for test in self._exit_tests if (found := self._passes(test))]
        return min(passes) * each_pass if passes else None

    def fixed_stores(self) -> Iterator[tuple[Instruction, dict[int, list[int]]]]:
        """Each store that does not advance, and by thread its sampled offsets within a page."""
        for each in self.accesses:
            if Role.STORE in each.instruction.roles and not each.step:
                fixed = {x: n for x, n in each.address.items() if self._is_invariant({x: n})}
                offsets: dict[int, list[int]] = {}
                for sample in self.samples:
                    if (offset := _in_page(fixed, sample)) is not None:
                        offsets.setdefault(sample.thread_id, []).append(offset)
                yield each.instruction, offsets

    def _passes(self, test: Sum) -> int | None:
        step = self._step(test)
        if step.keys() != {()} or any(map(_is_unknown, factors_in(test))):
            return None
        # Two large numbers that are close have lost their difference in rounding.
        counts = []
        for sample in self.samples:
            terms = [_about({factors: n}, sample) for factors, n in test.items()]
            known = [each for each in terms if each is not None]
            if len(known) == len(terms) and sum(abs(each) >= LARGE for each in known) < 2:
                counts.append((abs(sum(known)), max(map(abs, known))))
        if len(counts) < _FEWEST_SAMPLES:
            return None
        left, largest = max(each for each, _ in counts), max(each for _, each in counts)
        is_sure = left >= largest / 4 or largest <= _MOST_UNROLLED
        return (
            max(left, largest * (largest <= _MOST_UNROLLED)) // abs(step[()]) + 1
            if is_sure
            else None
        )

    def _evaluated(self, value: Sum | None) -> Sum:
        total: Sum = {}
        for factors, coefficient in (value or {}).items():
            term: Sum = {(): coefficient}
            for factor in factors:
                term = product(term, self._values.get(factor, {(factor,): 1}))
            total = plus(total, term)
        if value is None or len(total) > _MOST_TERMS or any(len(x) > _MOST_FACTORS for x in total):
            self._unknowns += 1
            return {(Location(-self._unknowns),): 1}
        return total

    def _step(self, value: Sum) -> Sum:
        step: Sum = {}
        for factors, coefficient in value.items():
            for at, factor in enumerate(factors):
                own = plus(self._values.get(factor, {(factor,): 1}), {(factor,): 1}, -1)
                part = product({factors[:at] + factors[at + 1 :]: coefficient}, own)
                if self._is_invariant(own) and self._is_invariant(part):
                    step = plus(step, part)
        return step

    def _is_invariant(self, value: Sum) -> bool:
        return not any(each in self._values or _is_unknown(each) for each in factors_in(value))

    def _leaves(self, instruction: Instruction) -> bool:
        successors = {instruction.target, instruction.end}
        return instruction.flow is Flow.BRANCH and not successors <= self._inside


def _is_unknown(location: Location) -> bool:
    return location.number < 0 and not location.is_on_stack


def _terms(value: Sum, sample: RegisterSample) -> list[tuple[int, list[Value]]] | None:
    terms = []
    for factors, coefficient in value.items():
        read = (sample.stack_word(n) if on_stack else sample.register(n) for n, on_stack in factors)
        known = [each for each in read if each is not None]
        if len(known) < len(factors):
            return None
        terms.append((coefficient, known))
    return terms


def _about(value: Sum, sample: RegisterSample) -> int | None:
    terms = _terms(value, sample)
    return None if terms is None else sum(n * math.prod(x.about for x in of) for n, of in terms)


def _in_page(value: Sum, sample: RegisterSample) -> int | None:
    terms = _terms(value, sample)
    if not terms or not any(each.about == LARGE for _, of in terms for each in of):
        return None
    return sum(n * math.prod(each.in_page for each in of) for n, of in terms) % PAGE
