import numpy as np
import pytest
import torch

from windowshop.models.reuse import Reuse


@pytest.mark.parametrize("steps", [0, 1, 4])
def test_only_recent_vectors_of_ordinary_items_are_reused_and_at_most_half(steps):
    random, reuse, reused = np.random.default_rng(steps), Reuse(30, steps), 0
    for now in range(40):
        items = torch.tensor(random.permutation(30)[: random.integers(1, 30)])
        ordinary = torch.tensor(random.random(len(items)) < 0.8)
        true = torch.stack([items, torch.full_like(items, now), ordinary], 1).float()
        item, made, was_ordinary = reuse(items, ordinary, true.__getitem__).T
        old = made < now
        assert item.tolist() == items.tolist() and was_ordinary.tolist() == ordinary.tolist()
        assert (made >= now - steps).all() and ordinary[old].all() and old.sum() <= len(items) / 2
        reused += old.sum()
    assert (reused > 0) == (steps > 0)


def test_what_all_vectors_share_gets_the_gradient_of_the_reused_ones_too():
    reuse, items, shared = Reuse(6, 2), torch.arange(6), torch.zeros(1, requires_grad=True)
    for fresh in 6, 3:
        counted = []
        vectors = reuse(items, items >= 0, lambda rows: counted.append(len(rows)) or shared + rows[:, None])  # noqa: B023
        assert counted == [fresh] and torch.autograd.grad(vectors[:, 0] @ items.float(), shared)[0] == pytest.approx(15)
