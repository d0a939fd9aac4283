"""The policy's decisions, with no clock and no builds."""

import pytest

from benchmarks import scheduling
from store import api
from store.realise.resolve_names import resolve
from store.schedule.estimate_build_resources import cost_of
from store.schedule.job_allocation_policy import Budget, Cost, Policy, Task

GB = 10**9


def test_the_rocm_torch_gets_both_cores_of_a_small_machine_and_what_memory_allows(empty_store):
    with empty_store.context() as context:
        (step,) = resolve(context, api.Request(["py3-torch-rocm"]))
        torch = Task(cost_of(context, step), fixed=True)
    assert Policy([torch], Budget(2, 7 * GB)).decide([torch], [], 0) == {torch: 2}
    assert Policy([torch], Budget(64, 32 * GB)).decide([torch], [], 0) == {torch: 10}
    small = Task(Cost(15, 285))
    assert Policy([small, torch], Budget(2, 7 * GB)).decide([small, torch], [], 0) == {torch: 2}


def test_a_build_starts_although_what_waited_for_it_has_been_skipped():
    failed, other = Task(Cost(1, 1)), Task(Cost(1, 1), fixed=True)
    skipped = Task(Cost(1, 1), [failed, other])
    policy = Policy([failed, other, skipped], Budget(2, GB))
    policy.retire(failed)
    policy.retire(skipped)
    assert policy.decide([other], [], 0) == {other: 2}


def test_a_short_build_goes_first_if_a_long_one_waits_for_it():
    medium, short = Task(Cost(50, 0)), Task(Cost(1, 0))
    tasks = [medium, short, Task(Cost(100, 0), [short])]
    assert Policy(tasks, Budget(1, GB)).decide([medium, short], [], 0) == {short: 1}


@pytest.mark.parametrize("cost", [Cost(9, 9, memory=6 * GB), Cost(9, 9, disk=6 * GB)])
def test_builds_that_do_not_fit_together_take_turns(cost):
    tasks = [Task(cost), Task(cost)]
    assert len(Policy(tasks, Budget(8, 10 * GB, 10 * GB)).decide(tasks, [], 0)) == 1


def test_in_the_simulation_it_lies_between_the_bound_and_the_plain_orders():
    packages = scheduling.invent(120, seed=1)
    bound, ours = scheduling.lower_bound(packages, 32), scheduling.ours(packages, 32)
    assert bound <= ours < min(1.25 * bound, scheduling.best_split(packages, 32))
