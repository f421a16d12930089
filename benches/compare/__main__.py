"""The command line. The status is 1 if a case of rdmakit failed, and never depends on a timing."""

import argparse
import dataclasses
import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from . import machine, report, sections
from .place import NoFigureError, Place, Tools
from .probes import MIB, Instructions, Measure, Ucx
from .samples import Samples, take
from .sections import Section

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/performance.md"
PLOT = ROOT / "docs/sweep.svg"
ROUNDS = 5
FROM_GUEST = "samples: "


def cpu_list(text: str) -> tuple[int, ...]:
    cpus = tuple(map(int, text.replace(",", " ").split()))
    if len(cpus) not in (2, 3):
        raise argparse.ArgumentTypeError("give two or three CPUs, such as 0,1")
    return cpus


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="compare", description="Times rdmakit beside its peers.")
    add = parser.add_argument
    add("--measure", type=Path, required=True, help="the program built from benches/measure")
    add("--measure-rust", type=Path, required=True, help="the program built from benches/rust/measure.rs")
    add("--rdmakit", type=Path, required=True, help="the rdmakit command")
    add("--ucx", type=Path, help="the ucx_perftest to use")
    add("--only", default="", help="sections and rows, such as 'overhead,latency,guest/batch'")
    add("--rounds", type=int, default=ROUNDS)
    add("--cpus", type=cpu_list, help="of the client, the server and a second thread")
    add("--server", help="the IPv4 address of another host's RDMA interface")
    add("--remote", help="runs a shell line on that host; the default is 'ssh SERVER'")
    add("--device", help="the RDMA device of both hosts; the default is this host's first")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--write-docs", action="store_true", help=f"put the figures into docs/{PAGE.name}")
    mode("--smoke", action="store_true", help="only check that each case of rdmakit works")
    mode("--inside-guest", action="store_true", help=argparse.SUPPRESS)
    return parser


def find_place(arguments: argparse.Namespace, chosen: Sequence[Section]) -> Place:
    needs_ucx = not arguments.smoke and any(isinstance(p, Ucx) for s in chosen for p in s.probes())
    ucx = arguments.ucx or machine.find_ucx(install=needs_ucx)
    tools = Tools(arguments.measure, arguments.measure_rust, arguments.rdmakit, ucx)
    allowed = sorted(os.sched_getaffinity(0))
    place = Place(tools, arguments.cpus or tuple(allowed * 3)[:3])
    if arguments.inside_guest:
        return dataclasses.replace(place, address=os.environ["RXE_ADDR"], device="rxe0")
    if not arguments.server:
        return place
    devices = sorted(path.name for path in Path("/sys/class/infiniband").glob("*"))
    if not (arguments.device or devices):
        raise ValueError("two hosts need an RDMA device each, and this one shows none")
    shell = shlex.split(arguments.remote) if arguments.remote else ["ssh", "--", arguments.server]
    return Place(tools, place.cpus, arguments.server, arguments.device or devices[0], tuple(shell))


def take_here(section: Section, place: Place, rounds: int) -> Samples:
    # UCX starts too slowly, in the guest or for a whole sweep, to give each of its tests new processes.
    group_ucx = section.in_guest or bool(section.series)
    return take(section.name, section.probes(), place, rounds, group_ucx=group_ucx)


def take_in_guest(section: Section, tools: Tools, rounds: int) -> Samples:
    """Runs this program in the guest, for all rounds in one boot."""
    only = ",".join(f"{section.name}/{row.name}" for row in section.rows)
    command = [
        str(ROOT / "scripts/rxe-guest"),
        sys.executable,
        "-BSm",
        "compare",
        "--inside-guest",
        f"--only={only}",
        f"--rounds={rounds}",
        f"--measure={tools.measure}",
        f"--measure-rust={tools.measure_rust}",
        f"--rdmakit={tools.rdmakit}",
        f"--ucx={tools.ucx_perftest}",
    ]
    samples = Samples({repr(probe): [] for probe in section.probes()}, rdmakit_failed=True)
    with subprocess.Popen(command, cwd=ROOT / "benches", stdout=subprocess.PIPE, text=True) as guest:
        for line in guest.stdout or ():
            if line.startswith(FROM_GUEST):
                samples = Samples(**json.loads(line.removeprefix(FROM_GUEST)))
            else:
                sys.stderr.write(line)
    return samples


def smoke(chosen: Sequence[Section], place: Place) -> None:
    probes = [probe for section in chosen for probe in section.probes()]
    brief = {
        dataclasses.replace(p, seconds=0.002) for p in probes if isinstance(p, Measure) and p.size <= 4 * MIB
    }
    loops = {probe for probe in probes if isinstance(probe, Instructions)}
    for case in sorted(brief, key=repr):
        case.cost(place)
    for loop in loops:
        place.run(place.tools.preloaded(loop.command(place)))
    print(f"{len(brief) + len(loops)} cases work")


def write_block(name: str, text: str) -> None:
    PAGE.write_text(report.replace_block(PAGE.read_text(), name, text))


def publish(section: Section, samples: Samples, *, write_docs: bool) -> None:
    if section.rows:
        printed = written = report.table(section.rows, samples)
    else:
        written = report.cliff_list(section.series, samples)
        printed = f"{report.sweep_table(section.series, samples)}\n\n{written}"
    print(f"\n## {section.title}\n\n{printed}\n", flush=True)
    if write_docs:
        write_block(section.name, written)
    if write_docs and section.series:
        from . import plot  # Only this needs matplotlib.

        plot.draw(section.series, samples, PLOT)


def compare(chosen: Sequence[Section], place: Place, rounds: int, *, write_docs: bool) -> bool:
    description = machine.describe(place, rounds)
    print(description, flush=True)
    if write_docs:
        write_block("machine", description)
    failed = False
    for section in chosen:
        start = time.monotonic()
        samples = (
            take_in_guest(section, place.tools, rounds)
            if section.in_guest
            else take_here(section, place, rounds)
        )
        print(f"{section.name}: took {time.monotonic() - start:.0f} s", file=sys.stderr)
        publish(section, samples, write_docs=write_docs)
        failed |= samples.rdmakit_failed
    return not failed


def main() -> int:
    parser = command_line()
    arguments = parser.parse_args()
    everything = sections.on_two_hosts() if arguments.server else sections.on_one_host()
    try:
        chosen = sections.choose(everything, arguments.only)
        place = find_place(arguments, chosen)
    except ValueError as error:
        parser.error(str(error))
    if arguments.rounds < 1:
        parser.error("there must be at least one round")
    whole = all(section in everything for section in chosen)
    if arguments.write_docs and (arguments.server or arguments.rounds < ROUNDS or not whole):
        parser.error(f"the docs take whole sections, from one host, of at least {ROUNDS} rounds")

    if arguments.inside_guest:
        print(FROM_GUEST + json.dumps(dataclasses.asdict(take_here(chosen[0], place, arguments.rounds))))
        return 0
    if arguments.smoke:
        smoke(chosen, place)
        return 0
    return 0 if compare(chosen, place, arguments.rounds, write_docs=arguments.write_docs) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except NoFigureError as error:
        sys.exit(f"compare: {error}")
