"""The short form of benchmarks/faults.py."""

from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def harness(tmp_path_factory, weights):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
        import faults

        with faults.prepared(tmp_path_factory.mktemp("faults"), weights, diffusion=False) as prepared:
            yield prepared


def test_a_killed_run_is_made_good_by_the_next(harness):
    for blow in harness.blows(2, seed=0):
        harness.kill(blow)


def test_a_full_disk_gets_one_message_and_loses_nothing(harness):
    assert "one message" in harness.limit_file_size(harness.midway("image_vectors"))


def test_a_damaged_cache_is_computed_again(harness):
    harness.damage_cache(seed=0)


def test_two_runs_at_once_both_succeed(harness):
    harness.run_twice_at_once()
