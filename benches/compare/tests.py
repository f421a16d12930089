"""The arithmetic behind the tables, on made-up costs."""

import unittest

from . import report, sections
from .place import NoFigureError
from .probes import Measure, Probe, count_outside, median_of_slices
from .rows import Above, AsFast, AsLong, Row, Unit, Verdict, Within, peer
from .samples import Samples
from .sweep import Series, cliffs

OURS, SLOW, FAST = Measure("ours"), Measure("slow"), Measure("fast")


def samples_of(costs: dict[Probe, list[float | None]]) -> Samples:
    return Samples({repr(probe): rounds for probe, rounds in costs.items()})


class Tests(unittest.TestCase):
    def test_bounds_compare_within_rounds_against_the_peers_best_way(self) -> None:
        samples = samples_of({OURS: [60, 300, 60], SLOW: [900, 900, 900], FAST: [50, 250, None]})
        other = peer("other", SLOW, FAST)
        self.assertEqual(AsLong(1.3, other).judge(OURS, samples), Verdict("1.20x", True))
        self.assertEqual(AsFast(1, other).judge(OURS, samples), Verdict("0.83x", False))
        self.assertEqual(Above(20, other).judge(OURS, samples), Verdict("+30", False))
        self.assertEqual(Within(60).judge(OURS, samples), Verdict("60.0 ns", True))

    def test_a_peer_that_did_not_run_is_neither_met_nor_missed(self) -> None:
        other = peer("other", SLOW)
        row = Row("name", "title", Unit.RATE, OURS, (other,), AsFast(1, other))
        table = report.table([row], samples_of({OURS: [20], SLOW: [None]}))
        self.assertIn("| 50.0 M/s |", table)
        self.assertIn("| 1x other: no figure |", table)

    def test_a_cliff_is_a_step_that_size_does_not_explain(self) -> None:
        costs = {0: 20, 8: 21, 64: 40, 1024: 160, 1025: 80, 4096: 320}
        line = Series("line", {size: Measure("stream", size) for size in costs})
        samples = samples_of({line.probes[size]: [cost] for size, cost in costs.items()})
        expected = ["line: 64 B takes 1.90x the time of 8 B", "line: 1,025 B takes 0.50x the time of 1 KiB"]
        self.assertEqual(cliffs(line, samples), expected)

    def test_slices_see_through_a_coarse_clock_and_a_stall(self) -> None:
        self.assertAlmostEqual(median_of_slices([60, 70, 70, 70] * 500 + [1e6]), 67.5, delta=0.1)

    def test_only_calls_that_enter_the_provider_are_taken_off(self) -> None:
        profile = [
            "ob=program", "1 10", "cob=provider", "calls=1 1", "1 70", "calls=1 1", "1 20",
            "ob=provider", "1 40", "cob=libc", "calls=1 1", "1 30", "totals: 100",
        ]  # fmt: skip
        self.assertEqual(count_outside(profile, "provider"), 30)
        self.assertRaises(NoFigureError, count_outside, profile, "absent")

    def test_names_are_taken_as_people_type_them(self) -> None:
        chosen = sections.choose(sections.on_one_host(), " Latency, guest/batch  SWEEP")
        names = {section.name: [row.name for row in section.rows] for section in chosen}
        self.assertEqual(names, {"embedded": ["latency"], "guest": ["batch"], "sweep": []})
        self.assertRaisesRegex(ValueError, "nothing is called 'lat'", sections.choose, chosen, "lat")

    def test_a_block_is_replaced_as_text(self) -> None:
        page = report.replace_block("a <!-- x -->old<!-- /x --> b", "x", r"\1")
        self.assertEqual(page, "a <!-- x -->\n\n\\1\n\n<!-- /x --> b")
