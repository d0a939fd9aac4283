"""The time left of a first build, replayed on synthetic traces and on the ROCm torch's own."""

import csv
from pathlib import Path

import pytest

from derivations.catalogue import Catalogue
from derivations.plan.plan_builds import plan
from store.base.units import parse_duration
from store.schedule.time_left import TimeLeft

JOBS = 2
# Runs of steps: how many, and the processor seconds of each. All take about four core-hours.
SYNTHETIC = {
    "equal": [(2000, 7)],
    "quick first": [(1500, 0.2), (600, 8), (300, 28)],
    "slow first": [(200, 40), (1500, 3), (700, 1)],
    "slow in the middle": [(1000, 0.3), (250, 40), (1200, 2), (60, 25)],
}


def worst_factor(runs, guess, cores=JOBS):
    """The largest error, from ten minutes in until a fifth of the time is left."""
    steps = [seconds for count, seconds in runs for _ in range(count)]
    total, used, left, factors = sum(steps), 0, TimeLeft(), []
    for done, seconds in enumerate(steps, 1):
        used += seconds
        left.add(now := used / cores, used, done / len(steps))
        if now >= 600 and used <= 0.8 * total:
            ratio = (guess(left, now, used, total) or 1) / ((total - used) / cores)
            factors.append(max(ratio, 1 / ratio))
    return max(factors)


def declaring(share):
    return lambda left, now, used, total: left.by_work(now, used, share * total, JOBS)


@pytest.mark.parametrize("trace", SYNTHETIC)
@pytest.mark.parametrize("cores", [JOBS, JOBS / 4], ids=["idle", "crowded"])
def test_it_is_within_a_factor_of_two_where_cpu_time_is_right(trace, cores):
    assert worst_factor(SYNTHETIC[trace], declaring(1), cores) < 2


@pytest.mark.parametrize("trace", SYNTHETIC)
@pytest.mark.parametrize("share", [0.7, 1.4])
def test_it_is_within_a_factor_of_five_where_cpu_time_is_well_off(trace, share):
    assert worst_factor(SYNTHETIC[trace], declaring(share)) < 5


def test_the_rocm_torchs_recorded_build_is_within_a_factor_of_two():
    """A sample a minute, on two cores that also ran other work."""
    with Path(__file__).with_name("rocm_torch.csv").open() as file:
        *rows, (end, _, total) = [list(map(int, row.values())) for row in csv.DictReader(file)]
    (torch,) = plan(Catalogue(), ["py3-torch-rocm"])
    declared, left, ratios = parse_duration(torch.recipe.build.cpu_time), TimeLeft(), []
    for now, used, steps in rows:
        left.add(now, used, steps / total)
        if 600 <= now <= end - 300:
            ratios.append(left.by_work(now, used, declared, JOBS) / (end - now))
    assert 0.5 < min(ratios) < max(ratios) < 2


def test_the_count_alone_serves_only_where_steps_are_equal():
    def counting(left, now, *_):
        return left.by_count(now)

    assert worst_factor(SYNTHETIC["equal"], counting) < 1.01
    assert worst_factor(SYNTHETIC["quick first"], counting) > 10


def test_a_second_count_starts_afresh():
    left = TimeLeft()
    for now, fraction in [(0, 0.1), (100, 1), (101, 0.1), (102, 0.2)]:
        left.add(now, now, fraction)
    assert left.by_count(102) == pytest.approx(8)
