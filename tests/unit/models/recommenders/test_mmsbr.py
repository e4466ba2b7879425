"""MMSBR's parts against the paper's equations, written out as plain loops, and the trainer that fits it."""

import math

import numpy as np
import pytest
import torch
import toy

from windowshop.models.data.catalogue import Vectors
from windowshop.models.data.sessions import Prefixes, Sessions
from windowshop.models.errors import ModelError
from windowshop.models.evaluation.metrics import accuracy, evaluate
from windowshop.models.nn.layers import TransformerLayer
from windowshop.models.nn.network import Batch
from windowshop.models.recommenders import create, mmsbr
from windowshop.models.settings import MmsbrSettings
from windowshop.models.training.trainer import Trainer

SMALL = {"width": 16, "layers": 2, "features": 2, "pivots": 3}
BATCH = Batch.of(Prefixes.of([[0, 1, 2], [3]]), 20, torch.device("cpu"))


def randomised(module):
    torch.manual_seed(0)
    for weight in module.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    return module.eval().requires_grad_(False)


def wasserstein(first, second):
    return ((first[0] - second[0]).square().sum() + (first[1].sqrt() - second[1].sqrt()).square().sum()).sqrt()


def model(content=True, **settings):
    return create(MmsbrSettings(**SMALL | settings), toy.catalogue(content), repeats=False)


def test_a_transformer_layer_agrees_with_torchs_own():
    ours = randomised(TransformerLayer(8, 2))
    theirs = torch.nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True, norm_first=True, bias=False)
    theirs.norm1, theirs.norm2, theirs.linear1, theirs.linear2 = (
        ours.attention_norm,
        ours.feed_norm,
        ours.widen,
        ours.narrow,
    )
    theirs.self_attn.in_proj_weight.data = torch.cat([ours.query.weight, ours.key.weight, ours.value.weight])
    theirs.self_attn.out_proj.weight = ours.mix.weight
    tokens = torch.randn(3, 5, 8)
    torch.testing.assert_close(ours(tokens), theirs(tokens))
    torch.testing.assert_close(ours(tokens, skip=2), theirs(tokens)[:, 2:])


def test_the_pivot_follows_equations_11_to_15_and_passes_over_a_missing_photo():
    fusion = randomised(mmsbr.PivotTransformer(MmsbrSettings(**SMALL)))
    image, text, offsets = torch.randn(3, 2, 16)
    fused = fusion([image, text], [torch.tensor([False, True]), torch.tensor([True, True])], offsets)
    for item in 0, 1:
        z = [fusion.features[0](image[item][None]), fusion.features[1](text[item][None])]
        pivot = (fusion.pivot + offsets[item])[None]
        for depth, layer in enumerate(fusion.layers):
            if item == 1 or depth % 2 == 1:
                out = layer(torch.cat([z[depth % 2], pivot], 1))
                z[depth % 2], pivot = out[:, :2], (out[:, 2:] + pivot) / 2
        torch.testing.assert_close(fused[item], fusion.readout(pivot.flatten(1))[0, 0] + pivot[0].mean(0))


def test_attention_follows_equations_16_and_17():
    attention, e = randomised(mmsbr.VanillaAttention(4, 20)), torch.randn(4, 4)
    hidden = [attention.a1(e[k]) + attention.a2(e[:3].mean(0)) + attention.ages.weight[2 - k] for k in range(3)]
    alpha = torch.cat([attention.u((2 * value).sigmoid()) for value in hidden]).softmax(0)
    torch.testing.assert_close(attention(BATCH, e), torch.stack([alpha @ e[:3], e[3]]))


def test_wasserstein_attention_follows_equations_20_to_24():
    attention, mean, variance = randomised(mmsbr.WassersteinAttention(4)), torch.randn(4, 4), torch.rand(4, 4) + 0.1

    def mapped(role, j):
        return mean[j] @ attention.maps[role, 0], mmsbr.positive((variance[j] - 1) @ attention.maps[role, 1])

    a = torch.stack([-wasserstein(mapped(0, 2), mapped(1, j)) for j in range(3)]).softmax(0)
    found = attention(BATCH, mean, variance)
    torch.testing.assert_close(found[0][0], sum(a[j] * mapped(2, j)[0] for j in range(3)))
    torch.testing.assert_close(found[1][0], sum(a[j] ** 2 * mapped(2, j)[1] for j in range(3)))


def test_a_score_is_the_scaled_cosine_less_the_wasserstein_distance():
    network = randomised(model().build(np.ones(toy.ITEMS, dtype=bool)))
    vectors = network.embed(torch.arange(toy.ITEMS))
    e, bias = vectors[:, :16], network.offsets.weight[:, -1]
    mean, variance = network.prices(torch.arange(toy.ITEMS), True)
    session = network.session_attention(BATCH, e[:4])[0]
    price_range = network.price_range(BATCH, mean[:4], variance[:4])
    distance = wasserstein((price_range[0][0], price_range[1][0]), (mean[9], variance[9]))
    assert variance.min() > 0
    torch.testing.assert_close(network(BATCH, vectors)[0, 9], 12 * session @ e[9] / session.norm() + bias[9] - distance)


def test_the_contrastive_loss_is_infonce_over_the_items_that_have_both_vectors():
    real = Vectors(np.float32([[1, 0], [0, 1], [1, 1]]), np.array([True, True, True]))
    pseudo = Vectors(np.float32([[0.8, 0.6], [0.6, 0.8], [0, 0]]), np.array([True, True, False]))
    loss = mmsbr.Modality(real, pseudo, 2).contrastive_loss(torch.arange(3))
    assert loss.item() == pytest.approx(-math.log(math.exp(8) / (math.exp(8) + math.exp(6))), rel=1e-4)


@pytest.mark.parametrize(("schedule", "embedded"), [({}, 4), ({"schedule": "paper"}, toy.ITEMS)])
def test_a_step_fuses_only_its_own_items_unless_the_schedule_is_the_papers(schedule, embedded):
    recommender, sizes = model(**schedule), []
    network = recommender.build(np.ones(toy.ITEMS, dtype=bool))
    network.fusion.register_forward_hook(lambda module, inputs, output: sizes.append(len(output)))
    Trainer(network, recommender.settings, Sessions.of([[1, 2, 3], [3, 9]]), toy.ITEMS, False, 0).run(1, None)
    assert sizes == [embedded]


def test_items_that_all_lack_a_photo_can_be_embedded_together():
    network = randomised(model().build(np.ones(toy.ITEMS, dtype=bool)))
    torch.testing.assert_close(network.embed(torch.tensor([0, 7])), network.embed(torch.arange(8))[[0, 7]])


def test_the_repeat_bonus_has_its_true_gradient_where_a_session_repeats_an_item():
    sessions = Sessions.of([[1, 1, 1, 2], [3, 4, 3]])
    recommender = model()
    trainer = Trainer(
        recommender.build(np.ones(toy.ITEMS, dtype=bool)), recommender.settings, sessions, toy.ITEMS, True, 0
    )
    bonus = trainer.network.eval().repeat_bonus
    step = trainer.batches.unpack(trainer.batches.pack(sessions.examples()))
    trainer.loss(step).backward()
    losses = []
    for value in -0.01, 0.01:
        bonus.data.fill_(value)
        losses.append(trainer.loss(step).item())
    assert bonus.grad.item() == pytest.approx((losses[1] - losses[0]) / 0.02, abs=2e-3)


def test_every_weight_learns():
    recommender = model(max_epochs=1, weight_decay=0)
    torch.manual_seed(recommender.seed)
    before = recommender.build(np.ones(toy.ITEMS, dtype=bool)).state_dict()
    recommender.repeats = True
    recommender.fit(toy.sessions(200))
    assert [name for name, weight in recommender.network.state_dict().items() if weight.cpu().equal(before[name])] == []


VARIANTS = [{"contrast_weight": 0}, {"contrast": "direct"}, {"fusion": "mlp"}, {"price": "point"}]
VARIANTS += [{"without": [name]} for name in ("image", "text", "price")]


def test_each_variant_is_a_model_of_its_own():
    found = []
    for settings in ({}, *VARIANTS):
        recommender = model(**settings)
        recommender.fit(toy.sessions(50), epochs=1)
        found.append(recommender.score(Prefixes.of([[1, 2]])).tobytes())
    assert len(set(found)) == len(found)


@pytest.mark.parametrize("name", ["image", "text", "price"])
def test_an_input_that_is_left_out_changes_no_score(name):
    scores = []
    for shift in 0, 1:
        catalogue = toy.catalogue()
        changed = catalogue.price_levels if name == "price" else catalogue.vectors[name].values
        changed[:] = np.roll(changed, shift, axis=0)
        recommender = create(MmsbrSettings(**SMALL, without=[name]), catalogue, repeats=False)
        recommender.fit(toy.sessions(50), epochs=1)
        scores.append(recommender.score(Prefixes.of([[1, 2]])))
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize(
    "settings",
    [{}, {"content": False}, {"shortcut": False, "item_offsets": False}, {"fusion": "mlp", "price": "point"}],
)
def test_it_learns_the_shelves(settings):
    recommender = model(**settings)
    recommender.fit(toy.sessions(400), epochs=3)
    assert accuracy(recommender, toy.sessions(100, seed=1).examples())["hit@10"] > 0.9  # chance is 0.17


def test_content_finds_items_that_nobody_has_bought():
    recommender, training = model(), toy.sessions(400)
    recommender.fit(training, epochs=3)
    to_new_items = Sessions.of([[shelf, shelf + 1, shelf + 9] for shelf in range(0, toy.ITEMS, toy.SHELF)])
    result = evaluate(recommender, to_new_items.examples(), training.counts(toy.ITEMS) > 0)
    assert result.slices["unseen target"]["hit@10"] == 1


def test_early_stopping_keeps_the_best_epoch_on_validation():
    recommender, validation = model(max_epochs=30), toy.sessions(50, seed=1)
    training = recommender.fit(toy.sessions(100), validation)
    scores = [row["ndcg@20"] for row in training.curve]
    assert len(scores) < 30 and training.epochs == np.argmax(scores) + 1
    assert accuracy(recommender, validation.examples())["ndcg@20"] == pytest.approx(max(scores))


def test_a_loss_that_is_not_finite_stops_training():
    recommender = model()
    recommender.catalogue.vectors["text"].values[:] = np.nan
    with pytest.raises(ModelError, match="epoch 1: the loss is nan"):
        recommender.fit(toy.sessions(50))


def test_every_training_step_fuses_all_its_items():
    network = model(new_item_rate=0).build(np.ones(toy.ITEMS, dtype=bool))
    fused = []
    network.fusion.register_forward_hook(lambda _, inputs, output: fused.append(len(output)))
    first, second = (network.embed(torch.arange(toy.ITEMS)) for _ in range(2))
    torch.testing.assert_close(first, second)
    torch.testing.assert_close(first, network.eval().embed(torch.arange(toy.ITEMS)))
    assert fused == [toy.ITEMS] * 3
