"""A row of a table: what it times, beside whom, and the bounds that it should keep."""

import enum
import math
import operator
from dataclasses import dataclass

from .probes import Probe
from .samples import Samples


class Unit(enum.Enum):
    TIME = enum.auto()
    RATE = enum.auto()
    BANDWIDTH = enum.auto()
    INSTRUCTIONS = enum.auto()


@dataclass(frozen=True)
class Peer:
    """Another program doing the same work. If it has several ways, its best counts."""

    name: str
    ways: tuple[Probe, ...]

    def best(self, samples: Samples) -> Probe:
        return min(self.ways, key=lambda way: samples.median(way) or math.inf)


def peer(name: str, *ways: Probe) -> Peer:
    return Peer(name, ways)


@dataclass(frozen=True)
class Verdict:
    figure: str
    met: bool


@dataclass(frozen=True)
class AsFast:
    """At least so many times the peer's speed."""

    times: float
    peer: Peer

    def __str__(self) -> str:
        return f"{self.times:g}x {self.peer.name}"

    def judge(self, ours: Probe, samples: Samples) -> Verdict | None:
        ratio = samples.paired(self.peer.best(samples), ours, operator.truediv)
        return None if ratio is None else Verdict(f"{ratio:.2f}x", ratio >= self.times)


@dataclass(frozen=True)
class AsLong:
    """At most so many times the peer's time."""

    times: float
    peer: Peer

    def __str__(self) -> str:
        return f"at most {self.times:g}x {self.peer.name}"

    def judge(self, ours: Probe, samples: Samples) -> Verdict | None:
        ratio = samples.paired(ours, self.peer.best(samples), operator.truediv)
        return None if ratio is None else Verdict(f"{ratio:.2f}x", ratio <= self.times)


@dataclass(frozen=True)
class Above:
    """At most so much more than the peer's cost."""

    margin: float
    peer: Peer
    suffix: str = ""

    def __str__(self) -> str:
        return f"at most +{self.margin:g}{self.suffix}"

    def judge(self, ours: Probe, samples: Samples) -> Verdict | None:
        excess = samples.paired(ours, self.peer.best(samples), operator.sub)
        return None if excess is None else Verdict(f"{excess:+.0f}{self.suffix}", excess <= self.margin)


@dataclass(frozen=True)
class Within:
    """At most so many nanoseconds."""

    limit: float

    def __str__(self) -> str:
        return f"at most {self.limit:g} ns"

    def judge(self, ours: Probe, samples: Samples) -> Verdict | None:
        cost = samples.median(ours)
        return None if cost is None else Verdict(f"{cost:.1f} ns", cost <= self.limit)


Bound = AsFast | AsLong | Above | Within


@dataclass(frozen=True)
class Row:
    name: str  # What ONLY takes.
    title: str
    unit: Unit
    ours: Probe
    peers: tuple[Peer, ...] = ()
    must: Bound | None = None
    goal: Bound | None = None

    def probes(self) -> list[Probe]:
        return [self.ours, *(way for peer in self.peers for way in peer.ways)]
