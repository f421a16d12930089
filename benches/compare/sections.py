"""The parts of a run, and the choice among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from . import plan, sweep
from .probes import Probe
from .rows import Row
from .sweep import Series


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    rows: Sequence[Row] = ()
    series: Sequence[Series] = ()
    in_guest: bool = False

    def probes(self) -> list[Probe]:
        swept = [probe for line in self.series for probe in line.probes.values()]
        return [probe for row in self.rows for probe in row.probes()] + swept


def on_one_host() -> list[Section]:
    return [
        Section("embedded", "Embedded device", plan.embedded()),
        Section("overhead", "The library's own cost", plan.overhead()),
        Section("guest", "Soft-RoCE guest", plan.guest(), in_guest=True),
        Section("sweep", "Message sizes", series=sweep.series(one_host=True)),
        Section("wide", "Other features", plan.wide()),
    ]


def on_two_hosts() -> list[Section]:
    return [
        Section("hosts", "Two hosts", plan.two_hosts()),
        Section("sweep", "Message sizes", series=sweep.series(one_host=False)),
        Section("wide", "Other features", plan.across_hosts(plan.wide())),
    ]


def choose(sections: Sequence[Section], only: str) -> list[Section]:
    """Keeps what `only` names: sections, rows as `section/row`, or the first row of a name."""
    rows = {f"{section.name}/{row.name}": row for section in sections for row in section.rows}
    known = [*(section.name for section in sections), *rows]
    wanted = set()
    for word in only.lower().replace(",", " ").split():
        name = next((name for name in known if word in (name, name.partition("/")[2])), None)
        if name is None:
            raise ValueError(f"nothing is called '{word}'; there are: {' '.join(known)}")
        wanted.add(name)

    chosen = []
    for section in sections:
        if not wanted or section.name in wanted:
            chosen.append(section)
        elif some := [row for row in section.rows if f"{section.name}/{row.name}" in wanted]:
            chosen.append(replace(section, rows=some))
    return chosen
