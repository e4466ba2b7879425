"""The models with a graph over the whole catalogue, against their papers' formulas written out as plain loops."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import torch
import toy
from networks import SESSIONS, D, assert_encodes, attention, batch_of, built, inputs, positional_readout, step_of, unit
from scipy.sparse import csr_array
from torch.nn.functional import cosine_similarity, cross_entropy, normalize

from windowshop.models.data.sessions import Sessions
from windowshop.models.nn.item_graphs import Neighbours
from windowshop.models.recommenders.baselines import cotrec

PAST = [[1, 2, 3, 2, 3], [3, 4], [1, 2, 5, 6, 7, 8, 4], [6, 6]]
SEEN = range(1, 9)


def test_a_node_keeps_its_heaviest_edges():
    neighbours = Neighbours(3, 2)
    kept = neighbours.fill(csr_array(np.array([[1.0, 6, 0, 2], [0, 0, 0, 0], [0, 0, 5, 0]])))
    assert kept.toarray().tolist() == [[0, 0.75, 0, 0.25], [0, 0, 0, 0], [0, 0, 1, 0]]
    assert neighbours.items.tolist() == [[1, 3], [0, 0], [2, 0]]
    assert neighbours.weights.tolist() == [[0.75, 0.25], [0, 0], [1, 0]]


def test_cotrecs_item_view_convolves_over_the_transitions_that_recur():
    past = [[1, 2, 3], [1, 2, 3], [1, 2], [1, 3], [1, 3], [4, 5, 6, 7, 8]]
    network, vectors = built("cotrec", sessions=Sessions.of(past))
    graph = torch.eye(8)
    # With loops, and each count less one, these rows are 1 2 1, 0 1 1 and 0 0 1. Each column then adds up to 1.
    graph[:3, :3] = torch.tensor([[1, 2 / 3, 1 / 3], [0, 1 / 3, 1 / 3], [0, 0, 1 / 3]])
    x = torch.stack([unit(network.table.weight[item]) for item in SEEN])
    layers = x + normalize(network.maps[0](graph @ x)) + normalize(network.maps[1](graph @ graph @ x))
    torch.testing.assert_close(vectors[1:9, :D], torch.stack([unit(row) for row in layers]))
    assert_encodes(network, vectors, lambda session: positional_readout(network.readout, inputs(vectors, session)))


def test_cotrec_keeps_an_items_most_frequent_transitions_although_a_rare_item_weighs_more_by_column():
    past = [[1, 2]] * 5 + [[3, 2]] * 20 + [[1, 4]] * 3
    assert built("cotrec", sessions=Sessions.of(past), neighbours=1)[0].powers[0].items[1].tolist() == [2]


def session_view(view, sessions, ids):
    overlaps = torch.tensor([[len({*a} & {*b}) / len({*a} | {*b}) for b in sessions] for a in sessions])
    layers = [torch.stack([ids[session].mean(0) for session in sessions])]
    for linear in view.maps:
        layers.append(torch.stack([row @ linear(layers[-1]) / row.sum() for row in overlaps]))
    return (layers[0] + sum(map(normalize, layers[1:]))) / len(layers)


def test_pseudo_labels_are_the_best_ten_and_ten_others_of_the_best_tenth():
    labels = cotrec.pseudo_labels(-torch.arange(400.0)[None])[0].tolist()
    assert labels[:10] == list(range(10)) and len({*labels[10:]} & {*range(10, 40)}) == 10


def test_cotrecs_views_teach_each_other_and_resist_each_others_adversarial_change():
    network = built("cotrec", contrast_weight=1, divergence_weight=0.1)[0]
    network.readout.attention.q.abs_()  # or a one-item session could cancel its own item
    step, prefixes, targets = step_of([[0, 1, 2], [3, 1, 4], [5, 0]]), [[0], [0, 1], [3], [3, 1], [5]], [1, 2, 1, 4, 0]
    vectors, ids = network.embed(step.items), network.ids(step.items)
    convolved = vectors[:, :D]
    by_items = torch.stack([unit(positional_readout(network.readout, inputs(vectors, one))) for one in prefixes])
    by_sessions = torch.stack([unit(one) for one in session_view(network.session_view, prefixes, ids)])

    def contrast(sessions, items, teacher):
        total = 0
        for session, prefix, scores in zip(sessions, prefixes, teacher, strict=True):
            psi = [(cosine_similarity(items[prefix[-1]] + session, item + session, 0) / 0.2).exp() for item in items]
            total -= (sum(psi[item] for item in scores.topk(3).indices) / sum(psi)).log() / len(prefixes)
        return total

    def divergence(one, other):
        change = torch.zeros_like(convolved, requires_grad=True)
        cross_entropy(12 * other @ (convolved + change).T, torch.tensor(targets)).backward()
        attacked = convolved + 0.2 * torch.stack([unit(row) for row in change.grad])
        p, q = (12 * one @ convolved.T).softmax(1), (12 * one @ attacked.T).softmax(1)
        return (p * (p / q).log())[range(len(targets)), targets].mean()

    info_nce = contrast(by_items, convolved, by_sessions @ ids.T) + contrast(by_sessions, ids, by_items @ convolved.T)
    kl = divergence(by_items, by_sessions) + divergence(by_sessions, by_items)
    assert network.extra_loss(step, vectors).item() == pytest.approx((info_nce + 0.1 * kl).item(), rel=1e-4)


def inter_type(module, own, first, second):
    g = module.gate(torch.cat([own, first, second])).sigmoid()
    return own + g * first + (1 - g) * second


@pytest.mark.parametrize(("item", "price_hyperedges"), [(2, False), (2, True), (6, True), (9, False)])
def test_cohhn_gathers_over_feature_price_and_session_hyperedges(item, price_hyperedges):
    network, vectors = built("cohhn", sessions=Sessions.of(PAST), price_hyperedges=price_hyperedges)
    catalogue = toy.catalogue()
    ids, counts = network.ids(torch.arange(toy.ITEMS)), Counter(one for session in PAST for one in session)
    prices = network.prices.nodes.weight[catalogue.price_levels]
    categories = network.categories.nodes.weight[catalogue.categories]
    near = [(a, b) for session in PAST for (i, a), (j, b) in combinations(enumerate(session), 2) if j - i <= 4]

    def of_companions(one, table):
        found = [b for a, b in near if a == one] + [a for a, b in near if b == one]
        return table[found].mean(0) if found else 0

    def updated(feature, labels, own, other):
        members = [one for one in SEEN if labels[one] == labels[item]]
        gathered = ((t[members] @ u).softmax(0) @ t[members] for t, u in zip((ids, other), feature.u, strict=True))
        return inter_type(feature.inter_type, own[item], *gathered), members

    category, _ = updated(network.categories, catalogue.categories, categories, prices)
    price, members = updated(network.prices, catalogue.price_levels, prices, categories)
    if price_hyperedges:
        price += sum(counts[one] / sum(map(counts.get, members)) * of_companions(one, prices) for one in members)
    h = inter_type(network.inter_type, ids[item], price, category) + of_companions(item, ids)
    torch.testing.assert_close(vectors[item, -D:], price)
    torch.testing.assert_close(vectors[item, :D], h / (h.norm() ** 2 + (item not in SEEN)) ** 0.5)


def test_cohhn_scores_by_a_price_preference_and_an_interest_that_guide_each_other():
    network, vectors = built("cohhn")
    scores, heads, guide = network(batch_of(SESSIONS), vectors), network.price_attention, network.co_guide
    for session, found in zip(SESSIONS, scores, strict=True):
        prices = vectors[session, -D:] * D**0.5
        p = attention(heads.query(prices[-1]), heads.key(prices), heads.value(prices), heads=4)
        i = positional_readout(network.readout, inputs(vectors, session))
        r = guide.gates(torch.cat([guide.product(p * i).tanh(), guide.sum(p + i).tanh()])).sigmoid()
        m_p = guide.price(torch.cat([r[:D] * p, (1 - r[:D]) * i])).tanh()
        m_i = guide.interest(torch.cat([r[D:] * i, (1 - r[D:]) * p])).tanh()
        expected = 12 * vectors[:, :D] @ unit(m_i * (i + m_p)) + vectors[:, D] + vectors[:, -D:] @ (m_p * (p + m_i))
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)
