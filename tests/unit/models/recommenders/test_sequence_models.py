"""The models that read a session as a sequence, against their papers' formulas written out as plain loops."""

import numpy as np
import pytest
import torch
import toy
from networks import (
    SESSIONS,
    D,
    assert_encodes,
    attention,
    batch_of,
    built,
    inputs,
    soft_weight,
    step_of,
    unit,
)

from windowshop.models.nn.attention import Bands
from windowshop.models.nn.sequences import longest_prefixes


def test_only_the_longest_of_a_sessions_prefixes_is_kept():
    longest, _ = longest_prefixes(batch_of(SESSIONS))
    assert all(a.equal(b) for a, b in zip(vars(longest).values(), vars(batch_of(SESSIONS[2:])).values(), strict=True))


@pytest.mark.parametrize("seed", range(10))
def test_an_entrys_place_among_the_longest_prefixes_has_the_same_past(seed):
    random = np.random.default_rng(seed)
    batch = batch_of([random.integers(0, 2, random.integers(1, 5)) for _ in range(30)])
    longest, places = longest_prefixes(batch)

    def past(of, entry):
        return of.items[: entry + 1][of.rows[: entry + 1] == of.rows[entry]].tolist()

    assert [past(longest, place) for place in places] == [past(batch, entry) for entry in range(len(places))]


@pytest.mark.parametrize("softmax", [False, True])
def test_narm_joins_the_grus_last_state_to_its_attention_over_all_states(softmax):
    network, vectors = built("narm", softmax=softmax)

    def expected(session):
        states = [torch.zeros(D)]
        for x in inputs(vectors, session):
            states.append(network.gru.cell(x, states[-1]))
        alpha = torch.stack([soft_weight(network.readout.attention, state, states[-1]) for state in states[1:]])
        alpha = alpha.softmax(0) if softmax else alpha
        return network.readout.w3(torch.cat([states[-1], alpha @ torch.stack(states[1:])]))

    assert_encodes(network, vectors, expected)


def test_stamp_multiplies_the_general_interest_by_the_last_click():
    network, vectors = built("stamp")

    def expected(session):
        x = inputs(vectors, session)
        memory = sum(soft_weight(network.attention, one, torch.cat([x[-1], sum(x) / len(x)])) * one for one in x)
        return network.general(memory).tanh() * network.current(x[-1]).tanh()

    assert_encodes(network, vectors, expected)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_attention_in_bands_sees_all_of_a_session_and_nothing_else(seed, causal):
    torch.manual_seed(seed)
    batch = batch_of([[0] * length for length in torch.randint(1, 6, (1 + 3 * seed,))])
    q, k, v = torch.randn(3, len(batch.rows), D)
    found = Bands(batch, 5, causal).attend(q, k, v, heads=2)
    for entry, row in enumerate(batch.rows):
        seen = [other for other in range(entry + 1 if causal else len(q)) if batch.rows[other] == row]
        torch.testing.assert_close(found[entry], attention(q[entry], k[seen], v[seen], heads=2))


def transformed(blocks, x, causal):
    for block in blocks:
        normed = block.norm(torch.stack(x))
        q, k, v = block.query(normed), block.key(normed), block.value(normed)
        ends = range(1, len(x) + 1) if causal else [len(x)] * len(x)
        x = [x[i] + block.mix(attention(q[i], k[:end], v[:end], heads=2)) for i, end in enumerate(ends)]
        x = [one + block.feed(one) for one in x]
    return x


@pytest.mark.parametrize("name", ["sasrec", "unisrec"])
def test_sasrecs_encoder_attends_only_to_earlier_items(name):
    network, vectors = built(name)

    def expected(session):
        x = [one + network.positions.weight[place] for place, one in enumerate(inputs(vectors, session))]
        return network.norm(transformed(network.blocks, x, causal=True)[-1])

    assert_encodes(network, vectors, expected)
    # What a GPU works out, which shares nothing between prefixes.
    batch = batch_of(SESSIONS)
    found = network.norm(network.outputs(batch, vectors)[batch.last])
    torch.testing.assert_close(found, network.encode(batch, vectors), atol=1e-4, rtol=1e-4)


def guesses(network, vectors, session):
    """`session` has None for a masked item."""
    x = [network.mask if item is None else inputs(vectors, [item])[0] for item in session]
    x = [one + network.ages.weight[len(x) - 1 - place] for place, one in enumerate(x)]
    return [network.head(one) for one in transformed(network.blocks, x, causal=False)]


def test_bert4rec_guesses_a_masked_item_after_the_session():
    network, vectors = built("bert4rec")
    assert_encodes(network, vectors, lambda session: guesses(network, vectors, [*session, None])[-1])


def test_bert4recs_cloze_loss_guesses_hidden_items_from_both_sides():
    network, sessions = built("bert4rec", mask_rate=0.5)[0], [[1, 2, 3, 2, 4], [6, 7, 1, 8]]
    step = step_of(sessions)
    vectors, columns = network.embed(step.items), step.items.tolist()
    torch.manual_seed(0)
    hidden, expected = (torch.rand(9) < 0.5).tolist(), 0
    for session, marks in zip(sessions, (hidden[:5], hidden[5:]), strict=True):
        shown = [None if mark else columns.index(item) for item, mark in zip(session, marks, strict=True)]
        for item, mark, guess in zip(session, marks, guesses(network, vectors, shown), strict=True):
            scores, answer = vectors[:, :D] @ (12 * unit(guess)) + vectors[:, D], columns.index(item)
            negatives = [scores[c] + step.correction[c] for c in range(len(columns)) if c != answer and c not in shown]
            expected += mark * (torch.stack([scores[answer], *negatives]).logsumexp(0) - scores[answer]) / 7
    torch.manual_seed(0)
    assert 0 < sum(hidden) < 9
    torch.testing.assert_close(network.extra_loss(step, vectors), expected, atol=1e-4, rtol=1e-4)


def test_unisrec_adds_gated_whitenings_of_the_text_to_the_id_which_an_unseen_item_lacks():
    network, vectors = built("unisrec", experts=3)
    adaptor = network.adaptor

    def adapted(item):
        x = torch.tensor(toy.catalogue().vectors["text"].values[item])
        return sum(g * (x - adaptor.b[:, k, 0]) @ adaptor.w[:, k] for k, g in enumerate(adaptor.gate(x).softmax(0)))

    torch.testing.assert_close(vectors[3, :D], unit(adapted(3) + unit(network.table.weight[3])))
    torch.testing.assert_close(vectors[9, :D], adapted(9) / (adapted(9).norm() ** 2 + 1) ** 0.5)
    assert vectors[9, D] == 0


def test_each_of_unisrecs_experts_has_its_own_dropout_mask():
    adaptor = built("unisrec", experts=2, dropout=0.5)[0].adaptor.train()
    adaptor.w[:, 1] = -adaptor.w[:, 0]  # with one mask and an even gate, the two would cancel
    adaptor.b.zero_()
    adaptor.gate.weight.zero_()
    adaptor.noise.register_forward_hook(lambda _, __, output: output - 100)
    assert adaptor(torch.arange(toy.ITEMS)).abs().max() > 0.1
    assert adaptor.eval()(torch.arange(toy.ITEMS)).abs().max() < 1e-5


def test_unisrec_without_text_is_sasrec():
    bare = toy.catalogue(content=False)
    networks = built("unisrec", bare, activation="relu"), built("sasrec", bare)
    torch.testing.assert_close(*(network(batch_of(SESSIONS), vectors) for network, vectors in networks))
