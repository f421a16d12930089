"""Messages of every size, and the cliffs between neighbours."""

import itertools
import operator
from dataclasses import dataclass

from .plan import KIB, size_text
from .probes import MIB, Measure, Probe, Ucx
from .samples import Samples

# Powers of two, odd sizes, and both sides of a cache line, a page, a receive buffer and the window.
SIZES = (
    0, 1, 8, 13, 32, 33, 64, 65, 127, 256, 509, KIB - 1, KIB, 2053, 4 * KIB, 4 * KIB + 1, 8191,
    16 * KIB - 1, 16 * KIB, 16 * KIB + 1, 32 * KIB + 3, 64 * KIB, 131_071, 256 * KIB, 256 * KIB + 1,
    524_309, MIB, 2 * MIB + 7, 4 * MIB, 8 * MIB - 1, 16 * MIB, 32 * MIB + 1, 64 * MIB, 256 * MIB,
)  # fmt: skip
PEER_SIZES = (8, 256, 4 * KIB, 16 * KIB, 64 * KIB, MIB, 16 * MIB, 64 * MIB)
SECONDS = 0.03

# A cliff is a step in time that exceeds the step in size by this factor, or a fall by it.
CLIFF = 1.5
# Up to here, the size of a message is no excuse for its cost.
SMALL = 256


@dataclass(frozen=True)
class Series:
    name: str
    probes: dict[int, Probe]  # By size.
    ours: bool = False
    streams: bool = True

    def medians(self, samples: Samples) -> dict[int, float]:
        costs = {size: samples.median(probe) for size, probe in self.probes.items()}
        return {size: cost for size, cost in costs.items() if cost is not None}


def _ucx(name: str, *, tuned: bool) -> Series:
    def count(size: int) -> int:
        return int(SECONDS * 1e9 / (50 + size / 15)) + 2  # At about 50 ns a message and 15 GB/s.

    return Series(name, {size: Ucx("tag_bw", size, count(size), tuned) for size in PEER_SIZES})


def series(*, one_host: bool) -> list[Series]:
    def measured(case: str, sizes: tuple[int, ...]) -> dict[int, Probe]:
        return {size: Measure(case, size, seconds=SECONDS) for size in sizes}

    up_to_1_mib = tuple(size for size in SIZES if size <= MIB)
    everywhere = [
        Series("rdmakit latency", measured("latency", up_to_1_mib), ours=True, streams=False),
        Series("rdmakit", measured("stream", SIZES), ours=True),
        _ucx("UCX", tuned=False),
    ]
    if not one_host:
        return everywhere
    floor = measured("floor-copy", tuple(size for size in PEER_SIZES if size >= 16 * KIB))
    return [*everywhere, _ucx("UCX tuned", tuned=True), Series("floor", floor)]


def cliffs(line: Series, samples: Samples) -> list[str]:
    found = []
    for (small, before), (large, after) in itertools.pairwise(line.probes.items()):
        step = samples.paired(after, before, operator.truediv)
        if step is not None and not 1 / CLIFF <= step <= CLIFF * max(large, SMALL) / max(small, SMALL):
            found.append(f"{line.name}: {size_text(large)} takes {step:.2f}x the time of {size_text(small)}")
    return found
