"""Small networks with random weights, and the parts of their formulas that several papers share, as plain loops."""

import torch
import toy

from windowshop.models.data.sessions import Prefixes, Sessions
from windowshop.models.nn.network import Batch
from windowshop.models.recommenders import create
from windowshop.models.settings import SETTINGS, NeuralSettings
from windowshop.models.training.batches import Batches

D = 8
# Prefixes of one another, repeated items and edges, a loop, and a session of one item.
SESSIONS = [[1, 2], [1, 2, 3], [1, 2, 3, 2, 3, 2, 4], [5], [6, 6, 1], [6, 7, 1, 8], [2, 1, 2]]


def batch_of(sessions):
    return Batch.of(Prefixes.of(sessions), 20, torch.device("cpu"))


def step_of(sessions, padded=False):
    """A training step of all their prefixes."""
    sessions = Sessions.of([session for session in sessions if len(session) > 1])
    batches = Batches(sessions, toy.ITEMS, NeuralSettings(), torch.device("cpu"), padded=padded, seed=0)
    return batches.unpack(batches.pack(sessions.examples()))


def built(name, catalogue=None, sessions=None, **settings):
    """A network, and the vectors of the whole toy catalogue."""
    torch.manual_seed(0)
    recommender = create(SETTINGS[name](width=D, **settings), catalogue or toy.catalogue(), repeats=True)
    sessions = sessions or toy.sessions(100)
    network = recommender.build(sessions.counts(toy.ITEMS) > 0)
    network.observe(sessions)
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    network.eval().requires_grad_(False)
    return network, network.embed(torch.arange(toy.ITEMS))


def inputs(vectors, session):
    return [vectors[item, :D] * D**0.5 for item in session]


def unit(vector):
    return vector / vector.norm()


def attention(query, keys, values, heads=1):
    parts = zip(query.chunk(heads), keys.chunk(heads, 1), values.chunk(heads, 1), strict=True)
    return torch.cat([(k @ q / len(q) ** 0.5).softmax(0) @ v for q, k, v in parts])


def soft_weight(soft, key, context):
    return soft.q[:, 0] @ (soft.w1.weight @ key + soft.w2.weight @ context + soft.w2.bias).sigmoid()


def last_item_readout(readout, states):
    attended = sum(soft_weight(readout.attention, state, states[-1]) * state for state in states)
    return readout.w3.weight @ torch.cat([states[-1], attended])


def positional_readout(readout, states):
    mean, total = sum(states) / len(states), 0
    for age, state in enumerate(reversed(states)):
        placed = readout.join(torch.cat([state, readout.ages.weight[age]])).tanh()
        total = total + soft_weight(readout.attention, placed, mean) * state
    return total


def assert_encodes(network, vectors, expected):
    """`expected` works out one session by itself."""
    found = network.encode(batch_of(SESSIONS), vectors)
    torch.testing.assert_close(found, torch.stack([expected(session) for session in SESSIONS]), atol=1e-4, rtol=1e-4)
