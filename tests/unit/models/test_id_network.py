"""What all networks with the shared item vectors and scoring must do."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from networks import SESSIONS, D, batch_of, built, step_of, unit

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Prefixes, Sessions
from windowshop.models.nn.network import ItemTable
from windowshop.models.recommenders import create
from windowshop.models.settings import SETTINGS
from windowshop.models.settings.baselines import BaselineSettings

NAMES = [name for name, kind in SETTINGS.items() if issubclass(kind, BaselineSettings)]


def loss(network, step):
    vectors = network.embed(step.items)
    return network(step.batch, vectors).logsumexp(1).sum() + network.extra_loss(step, vectors)


def test_a_score_is_the_scaled_cosine_plus_the_bias_and_an_unseen_item_gets_the_lowest_cosine():
    network, vectors = built("stamp")
    session, scores = network.encode(batch_of([[1, 2]]), vectors)[0], network(batch_of([[1, 2]]), vectors)[0]
    expected = 12 * unit(session) @ unit(network.table.weight[3]) + network.biases.weight[3, 0]
    torch.testing.assert_close(scores[3], expected)
    assert scores[9] == -12 and not vectors[9, :D].any()


@pytest.mark.parametrize("name", NAMES)
def test_an_items_vector_does_not_depend_on_those_embedded_with_it(name):
    network, vectors = built(name)
    for items in [9], [41, 3, 3, 0]:
        torch.testing.assert_close(network.embed(torch.tensor(items)), vectors[items])


@pytest.mark.parametrize("name", NAMES)
def test_every_weight_gets_a_gradient_and_no_tensor_is_made_on_the_default_device(name):
    network, step = built(name)[0].train(), step_of(np.random.default_rng(0).integers(1, 5, (4, 20)))
    tables = [module for module in network.modules() if isinstance(module, ItemTable)]
    network.requires_grad_()
    for weight in network.repeat_bonus, *(table.weight for table in tables):
        weight.requires_grad_(False)
    # On a GPU the default device is not the network's. Here too: a tensor made there cannot meet the others.
    with torch.device("meta"):
        total = loss(network, step)
    total.backward()
    gradients = {name: weight.grad for name, weight in network.named_parameters() if weight.requires_grad}
    gradients |= {"item rows": torch.cat([rows.grad for _, rows in network.table.read])}
    assert [name for name, found in gradients.items() if found is None or not 0 < found.abs().sum() < torch.inf] == []


@pytest.mark.parametrize("name", [name for name in NAMES if built(name)[0].static_shapes])
def test_a_network_with_static_shapes_reads_no_value_and_is_unmoved_by_padding(name):
    network, plain, padded = built(name)[0], step_of(SESSIONS), step_of(SESSIONS, padded=True)
    expected = network(plain.batch, network.embed(plain.items))
    found = network(padded.batch, network.embed(padded.items))
    assert found.isfinite().all()
    torch.testing.assert_close(found[:-1, : len(plain.items)], expected, atol=1e-4, rtol=1e-4)

    # Tensors on the meta device have shapes but no values.
    batch = type(padded.batch)(*(part.to("meta") for part in vars(padded.batch).values()))
    assert loss(network.to("meta").train(), replace(padded, items=padded.items.to("meta"), batch=batch)).is_meta


@pytest.mark.parametrize("name", NAMES)
def test_it_trains_on_one_item_and_on_the_papers_schedule(name):
    for settings in {"max_length": 1}, {"schedule": "paper"}:
        model = create(SETTINGS[name](width=D, **settings), Catalogue.of(["a", "b"]), repeats=True)
        model.fit(Sessions.of([[1, 1, 1]]), epochs=1)
        assert model.top(Prefixes.of([[1], [0, 1]]), 1)[0].tolist() == [[1], [1]]


def test_heads_that_do_not_divide_the_width_are_refused():
    with pytest.raises(ValueError, match="multiple of heads"):
        SETTINGS["sasrec"](heads=3)
