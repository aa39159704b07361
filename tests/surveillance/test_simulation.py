"""The simulation behind docs/statistics.md, small. The bounds leave room for the few runs."""

from statistics import mean, median

import pytest

from benchmarks.simulation.coverage import covers
from benchmarks.simulation.hours import false_silences
from benchmarks.simulation.rates import Scenario, exams_until_alert, false_alerts


@pytest.mark.parametrize("true_rate", [0.01, 0.1])
def test_the_interval_covers_the_truth(true_rate):
    assert 0.92 <= mean(covers(true_rate, seed) for seed in range(400)) <= 0.99


def test_a_healthy_site_with_a_changing_mix_gets_under_one_alert_a_month():
    assert sum(false_alerts(Scenario(new_mix_every_days=30), seed) for seed in range(2)) + false_silences(3, 0) < 6


def test_a_rise_is_found_soon():
    assert median(exams_until_alert(0.1, seed) for seed in range(25)) < 360
    assert median(exams_until_alert(0.05, seed) for seed in range(15)) < 1500
