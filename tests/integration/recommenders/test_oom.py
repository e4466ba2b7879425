"""Training and scoring when memory runs out. The error that a GPU would raise is raised here by a wrapper."""

import numpy as np
import pytest
import torch
import toy

from windowshop.models.errors import ModelError
from windowshop.models.recommenders import create
from windowshop.models.recommenders.blend.training.retriever import RetrieverNetwork
from windowshop.models.recommenders.mmsbr import MmsbrNetwork
from windowshop.models.settings import SETTINGS
from windowshop.models.training.optimiser import Optimiser

NETWORKS = {"mmsbr": MmsbrNetwork, "blend": RetrieverNetwork}


def limit(monkeypatch, name, sessions, error=torch.OutOfMemoryError):
    forward = NETWORKS[name].forward

    def within_memory(network, batch, vectors):
        if len(batch.last) > sessions:
            raise error
        return forward(network, batch, vectors)

    monkeypatch.setattr(NETWORKS[name], "forward", within_memory)


def fitted(name, **settings):
    model = create(SETTINGS[name](**settings), toy.catalogue(), repeats=False)
    model.fit(toy.sessions(150), epochs=1)
    return model


@pytest.mark.parametrize("name", NETWORKS)
def test_a_model_learns_and_scores_in_smaller_batches(name, monkeypatch, caplog):
    queries, unlimited = toy.sessions(100, seed=1).examples(), fitted(name, batch_size=256)
    expected = unlimited.top(queries, 5)[1]
    limit(monkeypatch, name, 70)
    np.testing.assert_allclose(unlimited.top(queries, 5)[1], expected, atol=1e-4)
    assert np.isfinite(fitted(name, batch_size=256).top(queries, 5)[1]).all()
    assert "batches of 64, not 256" in caplog.text


def test_an_attempt_that_fails_in_mid_step_leaves_no_weight_or_gradient_behind(monkeypatch, caplog):
    settings = {"dropout": 0, "new_item_rate": 0, "contrast_weight": 0}  # nothing is left to chance
    queries, step = toy.sessions(10, seed=1).examples(), Optimiser.step
    expected = fitted("mmsbr", batch_size=50, **settings).score(queries)

    def third_large_step_fails(optimiser):
        if optimiser.decayed_steps > 1 and optimiser.settings.batch_size == 100:
            raise torch.OutOfMemoryError
        step(optimiser)

    monkeypatch.setattr(Optimiser, "step", third_large_step_fails)
    np.testing.assert_allclose(fitted("mmsbr", batch_size=100, **settings).score(queries), expected, atol=1e-3)
    assert "batches of 50, not 100" in caplog.text


def test_the_catalogue_is_embedded_in_smaller_chunks(monkeypatch):
    model, embed = fitted("mmsbr"), MmsbrNetwork.embed

    def within_memory(network, items):
        if len(items) > 10:
            raise torch.OutOfMemoryError
        return embed(network, items)

    monkeypatch.setattr(MmsbrNetwork, "embed", within_memory)
    torch.testing.assert_close(model.with_catalogue(toy.catalogue()).vectors, model.vectors, atol=1e-4, rtol=0)


def test_training_stops_below_the_smallest_useful_batch_and_other_errors_pass(monkeypatch):
    limit(monkeypatch, "mmsbr", 31)
    with pytest.raises(ModelError, match="Training ran out of GPU memory on a batch of 32"):
        fitted("mmsbr", batch_size=100)
    limit(monkeypatch, "mmsbr", 31, RuntimeError("something else"))
    with pytest.raises(RuntimeError, match="something else"):
        fitted("mmsbr", batch_size=100)
