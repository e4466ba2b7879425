"""The parts of `make bench` that need neither the peers nor public data."""

import json
from importlib import import_module
from itertools import count
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return import_module


def test_the_meter_leaves_out_the_warm_up_and_runs_on_into_further_epochs(load, monkeypatch):
    timing = load("peers.timing")
    monkeypatch.setattr(timing, "time", type("Clock", (), {"perf_counter": count().__next__}))  # a second a batch
    meter = timing.Meter(seconds=4)
    assert list(meter.feed(lambda: ["abc", "de"], len)) == ["abc", "de", "abc", "de", "abc"]
    assert meter.result() == {"per_second": 2.5, "count": 10, "seconds": 4}


def test_a_peers_hit_rate_counts_ties_against_it_and_may_bar_the_sessions_own_items(load):
    scores = np.array([*range(100, 80, -1), 80, 80, -np.inf])  # items 20 and 21 tie for the 21st place

    def hit_rate(*example):
        return load("peers.timing").hit_rate([list(example)], lambda prefixes: scores[None].copy())

    assert [hit_rate(21, 19), hit_rate(0, 20), hit_rate(0, 1, 20), hit_rate(0, 0), hit_rate(0, 1, 2, 22)] == [
        1,
        0,
        1,
        1,
        0,
    ]


def test_results_are_merged_only_with_those_of_the_same_hardware(load, tmp_path):
    merged, file = load("bench").merged, tmp_path / "bench.json"
    file.write_text(json.dumps(merged(file, {"cores": 2}, "bert_vs_plain", {"ratio": 3})))
    assert merged(file, {"cores": 2}, "narm_vs_recbole", {"ratio": 5})["ratios"] == {
        "bert_vs_plain": 3,
        "narm_vs_recbole": 5,
    }
    assert merged(file, {"cores": 4}, "narm_vs_recbole", {"ratio": 5})["ratios"] == {"narm_vs_recbole": 5}


def test_missing_data_is_named_and_a_folder_in_use_is_not_installed_into(load, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(SystemExit, match=r"lacks:\n  cellphones/ with train.txt, test.txt"):
        load("peers.inputs").require(str(tmp_path), {"cellphones"})
    with pytest.raises(SystemExit, match="holds something else"):
        load("peers.environment").install(tmp_path)
