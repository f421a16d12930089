"""Takes costs in interleaved rounds, and sums them up."""

import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .place import NoFigureError, Place
from .probes import Instructions, Measure, Probe, Ucx, ucx_costs


@dataclass
class Samples:
    """Each probe's cost in each round, or None where it gave none. Keys are text, to cross as JSON."""

    costs: dict[str, list[float | None]] = field(default_factory=dict)
    rdmakit_failed: bool = False

    def of(self, probe: Probe) -> list[float]:
        return [cost for cost in self.costs[repr(probe)] if cost is not None]

    def median(self, probe: Probe) -> float | None:
        return _median(self.of(probe))

    def paired(self, left: Probe, right: Probe, compare: Callable[[float, float], float]) -> float | None:
        """The median of a comparison made within each round, which cancels the machine's drift."""
        rounds = zip(self.costs[repr(left)], self.costs[repr(right)], strict=True)
        return _median([compare(a, b) for a, b in rounds if a is not None and b is not None])


def _median(values: Sequence[float]) -> float | None:
    return statistics.median(values) if values else None


def take(name: str, probes: Sequence[Probe], place: Place, rounds: int, *, group_ucx: bool) -> Samples:
    """Runs every probe once a round, in turn forwards and backwards, so that none is always first."""
    samples = Samples({repr(probe): [] for probe in probes})
    groups = _groups(probes, group_ucx)
    for number in range(rounds):
        print(f"{name}: round {number + 1} of {rounds}", file=sys.stderr, flush=True)
        for group in reversed(groups) if number % 2 else groups:
            first = group[0]
            costs: Sequence[float | None]
            try:
                if isinstance(first, Instructions) and number > 0:  # A count repeats exactly.
                    costs = samples.costs[repr(first)][:1]
                elif isinstance(first, Ucx):
                    costs = ucx_costs(place, [probe for probe in group if isinstance(probe, Ucx)])
                else:
                    costs = [first.cost(place)]
            except NoFigureError as error:
                print(f"no figure from {first}: {error}", file=sys.stderr, flush=True)
                samples.rdmakit_failed |= isinstance(first, Measure | Instructions)
                costs = [None] * len(group)
            for probe, cost in zip(group, costs, strict=True):
                samples.costs[repr(probe)].append(cost)
    return samples


def _groups(probes: Sequence[Probe], group_ucx: bool) -> list[list[Probe]]:
    groups: dict[object, list[Probe]] = {}
    for probe in dict.fromkeys(probes):
        key = probe.tuned if group_ucx and isinstance(probe, Ucx) else probe
        groups.setdefault(key, []).append(probe)
    return list(groups.values())
