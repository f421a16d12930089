"""The programs that are timed. Each gives a cost: nanoseconds, or instructions, for one operation."""

import json
import math
import re
import statistics
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .place import Command, NoFigureError, Place, free_port

MIB = 1 << 20
SLICE_NS = 10_000  # As in measure/timing.c.


@dataclass(frozen=True)
class Measure:
    """A case of benches/measure: rdmakit, or a floor of the machine."""

    case: str
    size: int = 8
    options: str = ""
    seconds: float = 0.1
    one_core: bool = False
    rust: bool = False  # The twin of the case in rust/measure.rs, through the safe Rust API.

    @property
    def needs_one_host(self) -> bool:
        is_local = self.case.startswith(("floor-", "parallel-")) or self.case in ("register", "allocate")
        return is_local or self.one_core or self.rust

    def cost(self, place: Place) -> float:
        cpus = place.cpus[:1] * 2 if self.one_core else place.cpus
        command = [
            place.tools.measure_rust if self.rust else place.tools.measure,
            self.case,
            *self.options.split(),
            f"--size={self.size}",
            f"--seconds={self.seconds}",
            f"--cpus={','.join(map(str, cpus))}",
        ]
        device = {"RDMAKIT_DEVICE": place.device or "soft"}
        if place.remote_shell:
            address = f"{place.address}:{free_port()}"
            output = place.run_pair(
                [*command, "--listen", address], [*command, "--connect", address], None, device
            )
        else:
            output = place.run([*command, "--host", place.address], device)
        is_round_trip = self.case in ("latency", "floor-line", "floor-socket")
        return float(json.loads(output)["median_ns" if is_round_trip else "mean_ns"])


@dataclass(frozen=True)
class Ucx:
    test: str
    size: int
    count: int
    tuned: bool = False


def ucx_costs(place: Place, tests: Sequence[Ucx]) -> list[float]:
    """Runs tests that are all tuned, or all not, in one pair of processes."""
    environment = {"UCX_NET_DEVICES": f"{place.device}:1" if place.device else "lo"}
    if place.device or tests[0].tuned:
        environment["UCX_TLS"] = "rc" if place.device else "posix,self"
    batch = [f"case -t {t.test} -s {t.size} -n {t.count} -w {t.count // 5 + 1}" for t in tests]
    port = free_port()
    # Both ends read the list of tests, and they may share no file.
    command = ["sh", "-c", 'tests=$1; shift; exec "$@" -b /dev/stdin <<END\n$tests\nEND', "sh"]
    command += ["\n".join(batch), str(place.tools.ucx_perftest), "-p", str(port)]
    output = place.run_pair(command, [*command, place.address, "-f", "-v"], port, environment)
    lines = [line.split(",") for line in output.splitlines() if line.startswith("case,")]
    if len(lines) != len(tests):
        raise NoFigureError(f"ucx_perftest finished {len(lines)} of {len(tests)} tests: {output[-300:]}")
    return [_ucx_cost(test, fields) for test, fields in zip(tests, lines, strict=True)]


def _ucx_cost(test: Ucx, fields: Sequence[str]) -> float:
    median_us, mean_us, per_second = float(fields[2]), float(fields[4]), float(fields[8])
    if test.test.endswith("_lat"):
        return _usable(median_us * 1e3)
    # Both are rounded, so take the one with more digits.
    return _usable(mean_us * 1e3 if mean_us > 10 else 1e9 / per_second)


@dataclass(frozen=True)
class Perftest:
    program: str
    size: int
    count: int
    preloaded: bool = False

    def cost(self, place: Place) -> float:
        port = free_port()
        is_latency = self.program.endswith("_lat")
        report = ["--report-unsorted"] if is_latency else ["--noPeak", "--output=bandwidth"]
        command: Command = [self.program, "-F", "-p", port, "-s", self.size, "-n", self.count, *report]
        command = place.tools.preloaded(command) if self.preloaded else [*command, "-d", place.device]
        output = place.run_pair(command, [*command, place.address], port)
        if is_latency:
            return median_of_slices([float(us) * 1e3 for us in _find(r"^\d+, (\S+)$", output)])
        mib_per_second = _usable(float(_find(r"^\s*([\d.]+)\s*$", output)[-1]))
        return self.size / (mib_per_second * MIB) * 1e9


def median_of_slices(times_ns: Sequence[float]) -> float:
    """The statistic of benches/measure. perftest's own median is rounded to 10 ns."""
    length = min(int(SLICE_NS / (2 * _usable(statistics.median(times_ns)))) + 1, len(times_ns))
    starts = range(0, len(times_ns) - length + 1, length)
    return statistics.median(statistics.fmean(times_ns[start : start + length]) for start in starts)


@dataclass(frozen=True)
class FabricPingpong:
    size: int
    count: int

    def cost(self, place: Place) -> float:
        port = free_port()
        command = ["fi_pingpong", "-p", "shm", "-e", "rdm", "-S", self.size, "-I", self.count]
        output = place.run_pair(
            [*command, "-B", port], [*command, "-P", port, place.address], port, {"FI_PROVIDER": "shm"}
        )
        bytes_per_us = float(_find(r"\ds\s+([\d.]+)\s", output)[-1])
        return self.size / _usable(bytes_per_us) * 1e3


@dataclass(frozen=True)
class Instructions:
    """What a loop of benches/measure runs outside the provider, which is preloaded to tell it apart."""

    case: str
    options: str = ""

    def command(self, place: Place) -> Command:
        return [
            place.tools.measure,
            self.case,
            *self.options.split(),
            "--count=20000",
            "--cpus",
            f"{place.cpus[0]},{place.cpus[1]}",
        ]

    def cost(self, place: Place) -> float:
        with tempfile.NamedTemporaryFile("r") as profile:
            callgrind = [
                "valgrind",
                "--tool=callgrind",
                "--toggle-collect=counted_steps",
                "--compress-strings=no",
                f"--callgrind-out-file={profile.name}",
            ]
            output = place.run(place.tools.preloaded([*callgrind, *self.command(place)]))
            with Path(profile.name).open() as lines:
                return count_outside(lines, "librdmakit_preload") / float(json.loads(output)["operations"])


def count_outside(profile: Iterable[str], library: str) -> int:
    """A callgrind profile's total, less every call into `library` with all that it calls."""
    total = inside = 0
    caller = callee = ""
    lines = iter(profile)
    for line in lines:
        if line.startswith("totals:"):
            total = int(line.split()[1])
        elif line.startswith("ob="):
            caller = line
        elif line.startswith("cob="):
            callee = line
        elif line.startswith("calls="):
            cost = next(lines).split()[1:]
            if cost and library in callee and library not in caller:
                inside += int(cost[0])
            callee = ""
    if not 0 < inside < total:
        raise NoFigureError(f"the profile has {inside} of {total} instructions in {library}")
    return total - inside


def _find(pattern: str, output: str) -> list[str]:
    if found := re.findall(pattern, output, re.MULTILINE):
        return found
    raise NoFigureError(f"no figure in this output: {output[-300:]}")


def _usable(figure: float) -> float:
    if not 0 < figure < math.inf:
        raise NoFigureError(f"it printed {figure}, as perftest does when load spoils its clock calibration")
    return figure


Probe = Measure | Ucx | Perftest | FabricPingpong | Instructions
