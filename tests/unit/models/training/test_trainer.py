"""The steps, their loss and the update of item rows."""

import math

import numpy as np
import pytest
import torch
import toy

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Sessions
from windowshop.models.nn.layers import best_columns
from windowshop.models.nn.network import ItemTable, Network
from windowshop.models.recommenders import create
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings import NeuralSettings
from windowshop.models.settings.baselines import StampSettings
from windowshop.models.training.batches import Batches
from windowshop.models.training.optimiser import Optimiser
from windowshop.models.training.trainer import Trainer
from windowshop.models.trial import Split


class Biases(Network):
    def __init__(self, size):
        super().__init__()
        self.table, self.scale = ItemTable(size, 1, spread=1), torch.nn.Parameter(torch.ones(()))

    def embed(self, items):
        return self.table(items)

    def forward(self, batch, vectors):
        return (self.scale * vectors.T).repeat(len(batch.last), 1)


def test_a_layer_that_only_a_closure_reaches_is_trained():
    class WithClosure(Biases):
        def __init__(self, size):
            super().__init__(size)
            self.extra = torch.nn.Parameter(torch.ones(()))
            self.rescale = lambda rows: rows * self.extra

        def embed(self, items):
            return self.rescale(self.table(items))

    class Own(NeuralRecommender):
        def build(self, seen):
            return WithClosure(len(seen))

    model = Own(NeuralSettings(), toy.catalogue(), repeats=False)
    model.fit(toy.sessions(100), epochs=1)
    assert model.network.extra.item() != 1


def test_the_loss_corrects_only_the_candidates_that_are_there_by_chance():
    lists = [[0, 1, 2], [3, 4], [0, 5], [3, 5]]
    network, sessions = Biases(7), Sessions.of(lists)
    trainer = Trainer(network, NeuralSettings(batch_size=3, recency=2), sessions, 7, False, 0)
    packed = trainer.batches.pack(sessions.examples()[:3])
    loss = trainer.loss(trainer.batches.unpack(type(packed)(packed.numbers.to(trainer.device), packed.sizes)))

    odds = network.table.weight[:, 0].exp().tolist()
    chance = {0: 3 / 4, 1: 1 / 2, 2: 1 / 2, 3: 3 / 4, 4: 1 / 2}  # to be in one of two batches
    losses = [
        -math.log(odds[target] / (sum(odds[i] for i in to_come) + sum(odds[i] / chance[i] for i in others)))
        for target, to_come, others in [(1, [1, 2], [3, 4]), (2, [2], [3, 4]), (4, [4], [0, 1, 2])]
    ]
    assert loss.item() == pytest.approx(np.average(losses, weights=np.exp(2 * np.array([1, 2, 4]) / 9)), rel=1e-5)


def test_padding_changes_no_gradient():
    settings, sessions, gradients = StampSettings(dropout=0, negatives=0), toy.sessions(7), []
    network = create(settings, toy.catalogue(), repeats=True).build(np.ones(toy.ITEMS, dtype=bool))
    trainer = Trainer(network, settings, toy.sessions(70), toy.ITEMS, True, 0)
    for padded in False, True:
        batches = Batches(toy.sessions(70), toy.ITEMS, settings, trainer.device, padded=padded, seed=0)
        packed = batches.pack(sessions.examples())
        loss = trainer.loss(batches.unpack(type(packed)(packed.numbers.to(trainer.device), packed.sizes)))
        gradients.append(torch.autograd.grad(loss, [weight for weight in network.parameters() if weight.requires_grad]))
    torch.testing.assert_close(*gradients)


def test_a_step_moves_only_the_rows_that_it_read_and_by_their_root_mean_square():
    network = Biases(4)
    optimiser = Optimiser(network, NeuralSettings(item_learning_rate=0.1), torch.device("cpu"))
    before = network.table.weight.clone()
    for items, gradients in ([0, 1], [3.0, -2]), ([1, 2], [4.0, 5]):
        (network.table(torch.tensor(items))[:, 0] @ torch.tensor(gradients)).backward()
        optimiser.step()
    moved = [-0.1, 0.1 - 0.1 * 4 / math.sqrt((4 + 16) / 2), -0.1 * 5 / math.sqrt(25 / 2), 0]
    assert (network.table.weight - before)[:, 0].tolist() == pytest.approx(moved, abs=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_best_columns_agrees_with_topk(seed):
    torch.manual_seed(seed)
    scores, k = torch.randn(3, int(torch.randint(30, 3000, ()))), int(torch.randint(1, 30, ()))
    torch.testing.assert_close(best_columns(scores, k), tuple(scores.topk(k)))


def test_hidden_items_leave_all_that_is_trained_on_but_not_what_is_scored():
    random = np.random.default_rng(0)
    lists = random.integers(0, 1000, (4000, 4)).tolist()
    catalogue, sessions = Catalogue.of([str(item) for item in range(1000)]), Sessions.of(lists)
    catalogue.price_levels[:] = 1
    split = Split(sessions, sessions, sessions, catalogue, repeats=True, published=True).hiding(0.1)
    hidden = split.train.counts(1000) == 0
    assert 70 < hidden.sum() < 130 and (hidden == (split.catalogue.price_levels == 0)).all()
    expected = Sessions.of([kept for items in lists if len(kept := [i for i in items if not hidden[i]]) > 1])
    np.testing.assert_equal(vars(split.learned_from), vars(expected + expected))
    assert split.test.items is split.validation.items is sessions.items
