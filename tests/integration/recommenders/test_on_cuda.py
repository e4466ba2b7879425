"""Every recommender on a GPU, against the CPU."""

import numpy as np
import pytest
import torch
import toy

from windowshop.models.data.sessions import Prefixes
from windowshop.models.evaluation.metrics import accuracy
from windowshop.models.recommenders import create
from windowshop.models.settings import SETTINGS, NeuralSettings
from windowshop.models.settings.baselines import StampSettings
from windowshop.models.training.trainer import Trainer

pytestmark = pytest.mark.cuda

NEURAL = [name for name, kind in SETTINGS.items() if issubclass(kind, NeuralSettings)]
QUERIES = Prefixes.of([[3], [3, 4, 1], [7, 7, 8], list(range(40))])


@pytest.mark.parametrize("name", NEURAL)
def test_a_model_trained_on_a_gpu_learns_and_scores_as_it_does_on_a_cpu(name, monkeypatch):
    model = create(SETTINGS[name](), toy.catalogue(), repeats=False)
    model.fit(toy.sessions(250), epochs=3)
    assert accuracy(model, toy.sessions(100, seed=1).examples())["hit@10"] > 0.9
    scores, state = model.score(QUERIES), model.state()
    monkeypatch.setenv("WINDOWSHOP_DEVICE", "cpu")
    on_cpu = create(SETTINGS[name](), toy.catalogue(), repeats=False)
    on_cpu.restore(state)
    np.testing.assert_allclose(on_cpu.score(QUERIES), scores, atol=5e-3)


def stamp_trainer():
    torch.manual_seed(0)
    settings = StampSettings(dropout=0, negatives=0, batch_size=50)
    network = create(settings, toy.catalogue(), repeats=True).build(np.ones(toy.ITEMS, dtype=bool))
    return Trainer(network, settings, toy.sessions(1000), toy.ITEMS, True, 0)


def test_replayed_steps_lose_what_the_cpus_steps_lose(monkeypatch):
    on_gpu = stamp_trainer()
    losses = on_gpu.run(1, None)[1].curve[0]["loss"]
    assert on_gpu.cuda_graphs.graphs
    monkeypatch.setenv("WINDOWSHOP_DEVICE", "cpu")
    assert stamp_trainer().run(1, None)[1].curve[0]["loss"] == pytest.approx(losses, rel=2e-3)


def test_a_step_does_not_wait_for_the_gpu():
    trainer = stamp_trainer()
    trainer.run(1, None)
    steps = [packed for packed in trainer.batches.epoch() if packed.sizes in trainer.cuda_graphs.graphs]
    before = trainer.total_loss.item()
    torch.cuda.set_sync_debug_mode("error")
    try:
        for packed in steps:
            trainer.step(packed, 1.0)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.total_loss.item() > before
