"""The picture of the sweep."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .plan import KIB, size_text
from .samples import Samples
from .sweep import Series

TICKS = [0, *(16**power for power in range(1, 8))]


def draw(series: Sequence[Series], samples: Samples, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    small, large = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    for number, line in enumerate(line for line in series if line.streams):
        costs = line.medians(samples)
        rates = {size: 1e3 / ns for size, ns in costs.items() if size <= 4 * KIB}
        bandwidths = {size: size / ns for size, ns in costs.items() if size >= 4 * KIB}
        for axes, points in ((small, rates), (large, bandwidths)):
            axes.plot(
                list(points),
                list(points.values()),
                ".-" if line.ours else ".--",
                color=f"C{number}",
                label=line.name,
            )
    for axes, unit, ticks in ((small, "million messages/s", TICKS[:4]), (large, "GB/s", TICKS[3:])):
        axes.set_xscale("symlog", base=2, linthresh=1)
        axes.set_xticks(ticks, [size_text(size) for size in ticks])
        axes.set(xlabel="message size", ylabel=unit, ylim=(0, None))
        axes.grid(alpha=0.3)
    large.legend()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sweep"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
