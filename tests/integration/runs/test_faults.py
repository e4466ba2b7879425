"""The short form of benchmarks/faults.py and benchmarks/kills.py."""

from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def harness(tmp_path_factory, weights):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
        import faults

        with faults.prepared(tmp_path_factory.mktemp("faults"), weights, diffusion=False) as prepared:
            yield prepared


@pytest.fixture(scope="module")
def cases(harness):
    import kills

    return kills.make_cases(harness.start.parent, harness.undisturbed)


@pytest.mark.parametrize(("command", "count"), [("run", 1), ("gc", 6), ("rollback", 6), ("publish", 6)])
def test_a_command_that_is_killed_as_it_writes_loses_nothing(cases, command, count):
    import kills

    for case, moment in kills.choose(cases, command, count, seed=0):
        case.kill(moment)


def test_a_killed_run_is_made_good_by_the_next(harness):
    for blow in harness.blows(2, seed=0):
        harness.kill(blow)


def test_a_full_disk_gets_one_message_and_loses_nothing(harness):
    assert "one message" in harness.limit_file_size(harness.midway("image_vectors"))


def test_a_damaged_cache_is_computed_again(harness):
    harness.damage_cache(seed=0)


def test_two_runs_at_once_both_succeed(harness):
    harness.run_twice_at_once()
