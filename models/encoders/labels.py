"""Which of a shop's own labels a photo shows, in the space of an image-text model.

A label's prototype is the mean of the photos that carry it, and starts from the text vector of its name. A photo is
left out of its own labels' prototypes, so its scores are those of a product that the shop has not labelled.
"""

from dataclasses import dataclass

import numpy as np

from windowshop.models.data.catalogue import Vectors
from windowshop.models.data.sessions import Flags, Floats, Indices
from windowshop.models.encoders.moments import BLOCK_ROWS, unit_length
from windowshop.models.encoders.pca import Pca

DIMENSIONS = 128
NAME_WEIGHT = 5  # a name counts as this many photos
NAME_SCALE = 0.5  # names differ from one another more than their photos' means do
SHARPNESS = 60  # one over the variance of a label's photos along any axis
PRECISION = 0.95  # of the named categories, going by the products whose category is known
FEWEST_TRIED = 50  # of those products, for that share to mean anything


@dataclass(frozen=True)
class Vocabulary:
    names: Floats  # (labels, width): their text vectors
    facets: Indices  # each label's: 0 for a category, and a number of its own for each attribute
    # Pairs of an item and a label that it carries, in the items' order.
    items: Indices
    labels: Indices


@dataclass(frozen=True)
class Labelled:
    best: Indices  # (items, count): the best label of each facet first; -1 where they have run out
    categories: Indices  # the label of each item's category, or -1 where the photo leaves doubt


def label(photos: Vectors, known: Flags, vocabulary: Vocabulary, count: int) -> Labelled:
    """Only `known` items shape the prototypes."""
    size = len(known)
    facets = vocabulary.facets
    best = np.full((size, min(count, len(facets))), -1)
    guesses = np.full(size, -1)
    margins = np.zeros(size)
    teaches = known & photos.present
    if not (pca := Pca.fit(photos.values, teaches, DIMENSIONS, whiten=True)):
        return Labelled(best, guesses)
    reduced = pca.reduce(photos).values
    items = vocabulary.items[teaches[vocabulary.items]]
    labels = vocabulary.labels[teaches[vocabulary.items]]
    names = unit_length(vocabulary.names)
    sums = NAME_WEIGHT * NAME_SCALE * (names - names.mean(0)) @ pca.components.T  # (labels, dimensions)
    np.add.at(sums, labels, reduced[items])
    counts = np.bincount(labels, minlength=len(facets)).astype(np.float32)
    prototypes = sums / (counts + NAME_WEIGHT)[:, None]
    members: list[Indices] = [np.flatnonzero(facets == facet) for facet in np.unique(facets)]

    for start in range(0, size, BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        # The log of how much likelier the photo is under a label than in the shop at large: (rows, labels).
        evidence = SHARPNESS * (reduced[block] @ prototypes.T - np.square(prototypes).sum(1) / 2)
        pairs = slice(*np.searchsorted(items, [block.start, block.stop]))
        own = reduced[items[pairs]]
        others = (sums[labels[pairs]] - own) / (counts[labels[pairs], None] + NAME_WEIGHT - 1)
        carried = items[pairs] - start, labels[pairs]
        evidence[carried] = SHARPNESS * ((own - others / 2) * others).sum(1)
        odds = evidence + np.log(counts + 1)
        odds[carried] += np.log(counts[labels[pairs]] / (counts[labels[pairs]] + 1))
        best[block] = _best(evidence, odds, members, best.shape[1])
        if (facets == 0).sum() > 1:
            second, first = np.partition(odds[:, members[0]], -2)[:, -2:].T
            guesses[block] = members[0][odds[:, members[0]].argmax(1)]
            margins[block] = first - second

    tried = items[facets[labels] == 0]
    least = _least_margin(margins[tried], guesses[tried] == labels[facets[labels] == 0])
    best[~photos.present] = -1
    return Labelled(best, np.where(photos.present & (margins >= least), guesses, -1))


def _best(evidence: Floats, odds: Floats, members: list[Indices], count: int) -> Indices:
    """Each facet's likeliest label, and then the others. After the first, the photo must speak for a label."""
    rows = np.arange(len(odds))
    is_likeliest = np.zeros(odds.shape, dtype=bool)
    for labels in members:
        is_likeliest[rows, labels[odds[:, labels].argmax(1)]] = True
    order = np.argsort(-np.where(is_likeliest, evidence - evidence.min() + odds.max() + 1, odds))[:, :count]
    return np.where((evidence[rows[:, None], order] > 0) | (np.arange(count) == 0), order, -1)


def _least_margin(margins: Floats, right: Flags) -> float:
    """The lead over the next category from which guesses have been right often enough."""
    order = np.argsort(-margins)
    tried = np.arange(1, len(order) + 1)
    enough = (right[order].cumsum() >= PRECISION * tried) & (tried >= FEWEST_TRIED)
    return float(margins[order][enough].min(initial=np.inf))
