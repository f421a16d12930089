"""Every row that is measured."""

from collections.abc import Sequence
from dataclasses import replace

from .probes import MIB, FabricPingpong, Instructions, Measure, Perftest, Ucx
from .rows import Above, AsFast, AsLong, Peer, Row, Unit, Within, peer

KIB = 1 << 10

# The peers run for a count, not a time. These counts last about a tenth of a second.


def _ucx_and_tuned(test: str, size: int, count: int) -> tuple[Peer, Peer]:
    return peer("UCX", Ucx(test, size, count)), peer("tuned", Ucx(test, size, count, tuned=True))


def _small_messages() -> list[Row]:
    latency = peer("UCX", Ucx("tag_lat", 8, 300_000), Ucx("ucp_am_lat", 8, 300_000))
    others = peer("libfabric", FabricPingpong(8, 50_000)), peer("floor", Measure("floor-line"))
    rate = peer("UCX", Ucx("tag_bw", 8, 2_000_000), Ucx("ucp_am_bw", 8, 2_000_000))
    rates = rate, peer("floor", Measure("floor-ring"))
    return [
        Row(
            "latency",
            "8 B latency, one way",
            Unit.TIME,
            Measure("latency"),
            (latency, *others),
            AsLong(1.3, latency),
            AsLong(1, latency),
        ),
        Row(
            "rate",
            "8 B rate, one call a message",
            Unit.RATE,
            Measure("stream"),
            rates,
            AsFast(1, rate),
            AsFast(2, rate),
        ),
        Row(
            "batch",
            "8 B rate, in batches",
            Unit.RATE,
            Measure("batch"),
            rates,
            AsFast(2, rate),
            AsFast(5, rate),
        ),
    ]


def _large_messages(name: str, title: str, size: int, times_tuned: float) -> Row:
    ucx, tuned = _ucx_and_tuned("tag_bw", size, 2048 * MIB // size)
    peers = ucx, tuned, peer("floor", Measure("floor-copy", size))
    return Row(
        name,
        title,
        Unit.BANDWIDTH,
        Measure("stream", size),
        peers,
        AsFast(2, ucx),
        AsFast(times_tuned, tuned),
    )


def _heap_read() -> Row:
    ucx, tuned = _ucx_and_tuned("ucp_get", 8, 100_000)
    ours = Measure("read", options="--memory=registered")
    return Row(
        "heap-read",
        "8 B reads, registered heap memory",
        Unit.TIME,
        ours,
        (ucx, tuned),
        AsFast(2, ucx),
        AsFast(1, tuned),
    )


def _small_transfer(case: str, ucx: Ucx) -> Row:
    title = f"8 B {case}, allocated region"
    return Row(case, title, Unit.TIME, Measure(case), (peer("UCX", ucx),), Within(40), Within(20))


def _large_transfer(case: str, test: str) -> Row:
    ucx, tuned = _ucx_and_tuned(test, MIB, 2000)
    title = f"1 MiB {case}, allocated region"
    return Row(
        f"{case}-1m",
        title,
        Unit.BANDWIDTH,
        Measure(case, MIB),
        (ucx, tuned),
        AsFast(2, ucx),
        AsFast(1, tuned),
    )


def _parallel(name: str, title: str, case: str) -> Row:
    alone = peer("one thread", Measure(case))
    title = f"8 B {title}, two threads on their own connections"
    return Row(name, title, Unit.RATE, Measure(f"parallel-{case}"), (alone,), AsFast(1.7, alone))


def embedded() -> list[Row]:
    return [
        *_small_messages(),
        _large_messages("send-64k", "64 KiB messages", 64 * KIB, times_tuned=1),
        _large_messages("send-1m", "1 MiB messages", MIB, times_tuned=2),
        _heap_read(),
        _small_transfer("read", Ucx("ucp_get", 8, 100_000)),
        _small_transfer("write", Ucx("ucp_put_bw", 8, 2_000_000)),
        _small_transfer("fetch-add", Ucx("ucp_fadd", 8, 2_000_000)),
        _large_transfer("read", "ucp_get"),
        _large_transfer("write", "ucp_put_bw"),
        _parallel("parallel-reads", "reads", "read"),
        _parallel("parallel-sends", "sends and receives", "loop"),
    ]


def overhead() -> list[Row]:
    perftest = peer("ib_send_lat", Perftest("ib_send_lat", 8, 100_000, preloaded=True))
    verbs = peer("bare verbs", Instructions("verbs-loop"))
    wires = {"plain": "--plain", "framed": ""}
    latencies = [
        Row(
            f"{wire}-latency",
            f"8 B latency, {wire}",
            Unit.TIME,
            Measure("latency", options=option),
            (perftest,),
            Above(20, perftest, " ns"),
            Above(5, perftest, " ns"),
        )
        for wire, option in wires.items()
    ]
    counts = [
        Row(
            f"{wire}-instructions",
            f"instructions for a send and a receive, {wire}",
            Unit.INSTRUCTIONS,
            Instructions("loop", option),
            (verbs,),
            Above(200, verbs),
            Above(100, verbs),
        )
        for wire, option in wires.items()
    ]
    return latencies + counts


def _on_device(seconds: float, scale: int) -> list[Row]:
    """The rows for a kernel device that is about `scale` times as fast as emulated Soft-RoCE."""
    perftest = peer("perftest", Perftest("ib_send_lat", 8, 500 * scale))
    ucx = peer("UCX", Ucx("tag_lat", 8, 500 * scale))
    rows = [
        Row(
            "latency",
            "8 B latency, one way",
            Unit.TIME,
            Measure("latency", seconds=seconds),
            (perftest, ucx),
            AsLong(1.1, perftest),
            AsLong(1, perftest),
        )
    ]

    def against_the_better(name: str, title: str, ours: Measure, program: str) -> Row:
        small = ours.size < MIB
        unit, count = (Unit.RATE, 4000 * scale) if small else (Unit.BANDWIDTH, 16 * scale)
        must, goal = (10, 50) if small else (0.9, 1)
        # UCX's messages stand in for its reads and writes, because its ucp_get fails on Soft-RoCE.
        ways = Perftest(program, ours.size, count), Ucx("tag_bw", ours.size, count)
        peers, better = (peer("perftest", ways[0]), peer("UCX", ways[1])), peer("the better", *ways)
        return Row(
            name,
            title,
            unit,
            replace(ours, seconds=seconds),
            peers,
            AsFast(must, better),
            AsFast(goal, better),
        )

    return [
        *rows,
        against_the_better("batch", "8 B rate, in batches", Measure("batch"), "ib_send_bw"),
        against_the_better("send-1m", "1 MiB messages", Measure("stream", MIB), "ib_send_bw"),
        against_the_better("read-1m", "1 MiB reads", Measure("read", MIB, "--depth=4"), "ib_read_bw"),
        against_the_better("write-1m", "1 MiB writes", Measure("write", MIB, "--depth=4"), "ib_write_bw"),
    ]


def guest() -> list[Row]:
    rows = _on_device(seconds=0.2, scale=1)

    def unmodified(name: str, beside: str, speedup: int) -> Row:
        row = next(row for row in rows if row.name == beside)
        on_rxe = row.peers[0].ways[0]
        assert isinstance(on_rxe, Perftest)
        ours, rxe = replace(on_rxe, preloaded=True, count=on_rxe.count * speedup), peer("Soft-RoCE", on_rxe)
        title = f"`{ours.program}` under `rdmakit run`, {size_text(ours.size)}"
        return Row(name, title, row.unit, ours, (rxe,), AsFast(10, rxe), AsFast(30, rxe))

    return [*rows, unmodified("run-latency", "latency", 10), unmodified("run-1m", "send-1m", 10)]


def two_hosts() -> list[Row]:
    return _on_device(seconds=0.5, scale=50)


def _rust_api() -> list[Row]:
    return [
        Row(f"rust-{name}", f"{title}, safe Rust API", unit, replace(in_c, rust=True), (peer("C API", in_c),))
        for name, title, unit, in_c in (
            ("latency", "8 B latency", Unit.TIME, Measure("latency")),
            ("rate", "8 B rate", Unit.RATE, Measure("stream")),
            ("1m", "1 MiB messages", Unit.BANDWIDTH, Measure("stream", MIB)),
        )
    ]


def wide() -> list[Row]:
    usual = (peer("default", Measure("latency")),)
    one_thread = (peer("default", Measure("stream")),)
    socket = peer("Unix socket", Measure("floor-socket", one_core=True))
    woken = (peer("Unix socket", Measure("floor-socket")),)
    rows = [
        Row("connect", "connect and close, rdma_cm", Unit.TIME, Measure("connect")),
        Row("connect-tcp", "connect and close, TCP setup", Unit.TIME, Measure("connect", options="--tcp")),
        Row("register-4k", "register and close 4 KiB", Unit.TIME, Measure("register", 4 * KIB)),
        Row("register-64m", "register and close 64 MiB", Unit.TIME, Measure("register", 64 * MIB)),
        Row("allocate", "allocate and close 1 MiB", Unit.TIME, Measure("allocate", MIB)),
        Row("tcp", "8 B latency, TCP setup", Unit.TIME, Measure("latency", options="--tcp"), usual),
        Row("srq", "8 B latency, server on an SRQ", Unit.TIME, Measure("latency", options="--srq"), usual),
        Row(
            "poller", "8 B latency, both in pollers", Unit.TIME, Measure("latency", options="--poller"), usual
        ),
        Row("sleep", "8 B latency, sleeping waits", Unit.TIME, Measure("latency", options="--sleep"), woken),
        Row(
            "one-core",
            "8 B latency, both on one core",
            Unit.TIME,
            Measure("latency", one_core=True),
            (socket,),
            AsLong(2, socket),
        ),
        Row("xrc", "8 B rate, XRC", Unit.RATE, Measure("stream", options="--xrc"), one_thread),
        Row("in-place", "8 B rate, built and read in place", Unit.RATE, Measure("in-place"), one_thread),
        Row("threads", "8 B rate, two sending threads", Unit.RATE, Measure("threads"), one_thread),
        Row("duplex", "8 B rate, both directions summed", Unit.RATE, Measure("duplex"), one_thread),
        Row(
            "posted",
            "8 B writes, 64 posted",
            Unit.RATE,
            Measure("write", options="--depth=64"),
            (peer("blocking", Measure("write")),),
        ),
        Row("compare-swap", "8 B compare-and-swap", Unit.TIME, Measure("compare-swap")),
    ]
    stream = (peer("default", Measure("stream", MIB)),)
    rows += [
        Row(
            "srq-1m",
            "1 MiB messages, server on an SRQ",
            Unit.BANDWIDTH,
            Measure("stream", MIB, "--srq"),
            stream,
        ),
        Row(
            "duplex-1m",
            "1 MiB messages, both directions summed",
            Unit.BANDWIDTH,
            Measure("duplex", MIB),
            stream,
        ),
    ]
    rows += [
        Row(
            f"{memory}-{case}",
            f"1 MiB {case}, {memory} heap memory",
            Unit.BANDWIDTH,
            Measure(case, MIB, f"--memory={memory}"),
            (peer("allocated", Measure(case, MIB)),),
        )
        for case in ("read", "write")
        for memory in ("registered", "unregistered")
    ]
    return rows + _rust_api()


def across_hosts(rows: Sequence[Row]) -> list[Row]:
    """Those rows, and those of their peers, that can run between two hosts."""

    def can(probes: Sequence[object]) -> bool:
        return not any(isinstance(probe, Measure) and probe.needs_one_host for probe in probes)

    return [replace(row, peers=tuple(p for p in row.peers if can(p.ways))) for row in rows if can([row.ours])]


def size_text(size: int) -> str:
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if size and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size:,} B"
