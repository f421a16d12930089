"""Tables in Markdown, padded so that they read in a terminal too."""

import math
import operator
import re
from collections.abc import Sequence

from .plan import size_text
from .probes import Instructions, Probe
from .rows import Bound, Peer, Row, Unit
from .samples import Samples
from .sweep import SIZES, Series, cliffs

MISSING = "no figure"


def _digits(value: float) -> str:
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def _scaled(value: float, units: Sequence[str]) -> str:
    power = min(max(math.floor(math.log10(value) / 3), 0), len(units) - 1)
    return f"{_digits(value / 1000**power)} {units[power]}"


def figure(cost: float | None, unit: Unit, probe: Probe) -> str:
    if cost is None:
        return MISSING
    if isinstance(probe, Instructions):
        return f"{cost:.0f}"
    if unit is Unit.TIME:
        return _scaled(cost, ("ns", "µs", "ms"))
    if unit is Unit.RATE or probe.size == 0:
        return _scaled(1e9 / cost, ("/s", "k/s", "M/s"))
    return _scaled(probe.size * 1e3 / cost, ("MB/s", "GB/s"))


def _spread(costs: Sequence[float]) -> str:
    return f"{max(costs) / min(costs) - 1:.0%}" if len(costs) > 1 else ""


def _peer(peer: Peer, row: Row, samples: Samples) -> str:
    best = peer.best(samples)
    text = f"{peer.name} {figure(samples.median(best), row.unit, best)}"
    speed = samples.paired(best, row.ours, operator.truediv)
    return text if speed is None or row.unit is Unit.INSTRUCTIONS else f"{text} ({speed:.2f}x)"


def _bound(bound: Bound | None, row: Row, samples: Samples) -> str:
    if bound is None:
        return ""
    verdict = bound.judge(row.ours, samples)
    if verdict is None:
        return f"{bound}: {MISSING}"
    return f"{bound}: {'met' if verdict.met else '**missed**'}, {verdict.figure}"


def _markdown(lines: Sequence[Sequence[str]]) -> str:
    columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    header, *body = zip(*columns, strict=True)
    return "\n".join(
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) + " |"
        for line in (header, tuple("-" * width for width in widths), *body)
    )


def table(rows: Sequence[Row], samples: Samples) -> str:
    lines = [["name", "case", "rdmakit", "spread", "beside (rdmakit's speed against it)", "must", "goal"]]
    lines += [
        [
            f"`{row.name}`",
            row.title,
            figure(samples.median(row.ours), row.unit, row.ours),
            "" if row.unit is Unit.INSTRUCTIONS else _spread(samples.of(row.ours)),
            ", ".join(_peer(peer, row, samples) for peer in row.peers),
            _bound(row.must, row, samples),
            _bound(row.goal, row, samples),
        ]
        for row in rows
    ]
    return _markdown(lines)


def sweep_table(series: Sequence[Series], samples: Samples) -> str:
    def cell(line: Series, size: int) -> str:
        if (probe := line.probes.get(size)) is None:
            return ""
        streaming = Unit.RATE if size < 1000 else Unit.BANDWIDTH
        return figure(samples.median(probe), streaming if line.streams else Unit.TIME, probe)

    header = ["size", *(line.name for line in series)]
    return _markdown([header, *([size_text(size), *(cell(line, size) for line in series)] for size in SIZES)])


def cliff_list(series: Sequence[Series], samples: Samples) -> str:
    ours = [line for line in series if line.ours]
    found = [f"- **Cliff** in {cliff}." for line in ours for cliff in cliffs(line, samples)]
    found += [
        f"- {line.name} has {MISSING} for {size_text(size)}."
        for line in ours
        for size, probe in line.probes.items()
        if not samples.of(probe)
    ]
    return "\n".join(found) or "There is no cliff between neighbouring sizes."


def replace_block(page: str, name: str, text: str) -> str:
    """Puts `text` between the page's markers `<!-- name -->` and `<!-- /name -->`."""
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    block = re.compile(f"{opening}.*?{closing}", re.DOTALL)
    page, count = block.subn(lambda _: f"{opening}\n\n{text}\n\n{closing}", page)
    if count != 1:
        raise ValueError(f"the page needs {opening} and {closing} once each")
    return page
