"""The models that read a session as a graph, against their papers' formulas written out as plain loops."""

from itertools import pairwise

import pytest
import torch
import toy
from networks import D, assert_encodes, attention, built, inputs, last_item_readout, soft_weight, step_of, unit
from torch.nn.functional import leaky_relu


def gated_graph(graph, session, x):
    states, edges = dict(zip(session, x, strict=True)), list(pairwise(session))

    def mean(items):
        return sum((states[item] / len(items) for item in items), torch.zeros(D))

    for _ in range(graph.steps):
        states = {
            node: graph.cell(
                torch.cat([mean([a for a, b in edges if b == node]), mean([b for a, b in edges if a == node])]), state
            )
            for node, state in states.items()
        }
    return [states[item] for item in session]


@pytest.mark.parametrize("steps", [1, 2])
def test_srgnn_passes_messages_along_edges_weighted_by_count_over_degree(steps):
    network, vectors = built("srgnn", steps=steps)
    assert_encodes(
        network,
        vectors,
        lambda session: last_item_readout(
            network.readout, gated_graph(network.graph, session, inputs(vectors, session))
        ),
    )


def convolved(channels, x):
    padded = [0, *x, 0]
    maps = [[weight * value for value in x] for weight in channels.narrow]
    maps.append([sum(channels.wide[k] * padded[j + k] for k in range(3)) for j in range(D)])
    features = [max(0.0, value + bias) for values, bias in zip(maps, channels.biases, strict=True) for value in values]
    return channels.merge.weight @ torch.tensor(features)


@pytest.mark.parametrize(
    ("variant", "positions"), [("exter", False), ("inter", False), ("joint", False), ("joint", True)]
)
def test_rmmcnn_attends_to_external_features_internal_ones_or_both(variant, positions):
    network, vectors = built("rmmcnn", variant=variant, positions=positions)

    def expected(session):
        x, parts = inputs(vectors, session), []
        if variant != "inter":
            parts.append(gated_graph(network.external, session, x))
        if variant != "exter":
            parts.append([convolved(network.internal, vector) for vector in x])
        if positions:
            parts.append([network.ages.weight[age] for age in reversed(range(len(session)))])
        return last_item_readout(network.readout, [sum(features) for features in zip(*parts, strict=True)])

    assert_encodes(network, vectors, expected)


def intent_graph(session, levels):
    """The runs of each length, and the edges of each kind."""
    runs = [[tuple(session[i : i + k]) for i in range(len(session) - k + 1)] for k in range(1, levels + 1)]
    between = set()
    for level in runs[1:]:
        for start, run in enumerate(level):
            between |= {((item,), run) for item in session[:start][-1:]}
            between |= {(run, (item,)) for item in session[start + len(run) :][:1]}
    return runs, [*(set(pairwise(level)) for level in runs), between]


def heterogeneous_layer(layer, edges, h):
    updated = {}
    for run, own in h.items():
        mean = torch.stack([h[other] for other in h if len(other) == len(run)]).mean(0)
        received = torch.zeros(8, D)
        for module, kind in zip(layer.attentions, edges + [{(b, a) for a, b in kind} for kind in edges], strict=True):
            if senders := [h[a] for a, b in kind if b == run]:
                alpha = torch.stack([leaky_relu(module.source(s) + module.target(own), 0.2) for s in senders]).softmax(
                    0
                )
                received += sum(a[:, None] * module.message(s).view(8, D) for a, s in zip(alpha, senders, strict=True))
        updated[run] = own + received.max(0).values + mean
    return updated


@pytest.mark.parametrize(("levels", "layers"), [(1, 1), (3, 2), (8, 1)])
def test_msgifsr_fuses_the_intents_of_units_of_each_length(levels, layers):
    network, vectors = built("msgifsr", levels=levels, layers=layers)

    def start(run):
        x, state = inputs(vectors, run), torch.zeros(D)
        for one in x if len(x) > 1 else ():
            state = network.cells[len(x) - 2](one, state)
        return unit(sum(x) / len(x) + state) * D**0.5

    def expected(session):
        runs, edges = intent_graph(session, levels)
        h = {run: start(run) for level in runs for run in level}
        for layer in network.layers:
            h = heterogeneous_layer(layer, edges, h)
        h = {run: unit(one) * D**0.5 for run, one in h.items()}
        units, intents = torch.stack(list(h.values())), []
        for k, local in enumerate(h[level[-1]] for level in runs if level):
            gamma = torch.stack([soft_weight(network.attentions[k], one, local) for one in units]).softmax(0)
            intents.append(unit(network.joins[k](torch.cat([local, gamma @ units]))))
        return network.fusion[: len(intents)].softmax(0) @ torch.stack(intents)

    assert_encodes(network, vectors, expected)


def peers_of(network, item, places=range(10)):
    return [int(network.peers.items[item, place]) for place in places if network.peers.weights[item, place] > 0]


def mirror(network, item, peers):
    own, *others = network.ids(torch.tensor([item, *peers]))
    logits = [leaky_relu(own @ network.own + other @ network.peer, 0.2) for other in others]
    return torch.stack(logits).softmax(0) @ torch.stack(others) if others else own


def test_an_items_mirror_attends_to_seen_items_of_its_category_or_is_itself_without_one():
    (network, vectors), categories = built("mgs"), toy.catalogue().categories
    for item in range(toy.ITEMS):
        peers = peers_of(network, item)
        assert {categories[peer] for peer in peers} == {categories[item]} - {0} and network.seen[peers].all()
        torch.testing.assert_close(vectors[item, -D:], mirror(network, item, peers))


def dual_refinement(layer, session, x, mirrors):
    edges, moved = set(pairwise(session)), {}
    for node in x:
        kinds = {other: ((other, node) in edges) + 2 * ((node, other) in edges) for other in x}
        kinds = {other: kind for other, kind in kinds.items() if kind} | {node: 0}
        logits = [leaky_relu(layer.kinds.weight[kind] @ (x[node] * x[other]), 0.2) for other, kind in kinds.items()]
        gathered = torch.stack(logits).softmax(0) @ torch.stack([x[other] for other in kinds])
        alpha = (layer.q1(gathered) @ layer.k1(mirrors[node]) / D**0.5).sigmoid()
        moved[node] = (1 - alpha) * gathered + alpha * mirrors[node]
    keys, values = layer.k2(torch.stack(list(moved.values()))), torch.stack(list(mirrors.values()))
    return moved, {node: attention(layer.q2(mirrors[node]), keys, values) for node in x}


def test_mgs_refines_the_session_graph_and_its_mirror_in_turn():
    network, vectors = built("mgs", last_item_weight=0.4)

    def gated(gate, first, second):
        g = gate(torch.cat([first, second])).sigmoid()
        return g * first + (1 - g) * second

    def expected(session):
        x = first = dict(zip(session, inputs(vectors, session), strict=True))
        mirrors = {item: vectors[item, -D:] * D**0.5 for item in session}
        for layer in network.layers:
            x, mirrors = dual_refinement(layer, session, x, mirrors)
        x = {item: gated(network.highway, first[item], x[item]) for item in x}
        last, general = x[session[-1]], 0
        for item in x:
            placed = x[item] + network.ages.weight[session[::-1].index(item)]
            general += soft_weight(network.attention, torch.cat([placed, mirrors[item]]), last) * placed
        share = 0.4 * (-network.gate(torch.cat([general, last]))).sigmoid()
        return share * last + (1 - share) * general

    assert_encodes(network, vectors, expected)


def test_mgs_contrasts_the_mirrors_from_two_halves_of_the_peers_within_each_session():
    network, step = built("mgs", contrast_weight=1)[0], step_of([[1, 2, 3, 2, 4], [6, 7, 1, 8]])
    torch.manual_seed(0)
    order, expected = torch.randperm(10), 0
    halves = [[place for place in range(10) if order[place] % 2 == side] for side in (0, 1)]
    for session in [1, 2, 3], [6, 7, 1]:
        first, second = (
            torch.stack([unit(mirror(network, item, peers_of(network, item, half))) for item in session])
            for half in halves
        )
        losses = -(first @ second.T / 0.1).log_softmax(1).diag()
        expected += sum(loss for loss, item in zip(losses, session, strict=True) if peers_of(network, item)) / 2
    torch.manual_seed(0)
    assert expected > 0
    torch.testing.assert_close(network.extra_loss(step, network.embed(step.items)), expected)
