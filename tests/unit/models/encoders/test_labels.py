import numpy as np

from windowshop.models.data.catalogue import Vectors
from windowshop.models.encoders.labels import Vocabulary, label

ITEMS = 600
KINDS = np.arange(ITEMS) % 3
COLOURS = 3 + np.arange(ITEMS) // 3 % 4
LABELLED = np.arange(ITEMS) < 500


def labelled(signal, teaches=LABELLED):
    """Three categories and four colours, each along an axis of its own. The last item has no photo."""
    random = np.random.default_rng(0)
    names = np.eye(7, 64, dtype=np.float32)
    values = signal * (names[KINDS] + names[COLOURS]) + random.standard_normal((ITEMS, 64), dtype=np.float32)
    rows = np.flatnonzero(teaches)
    carried = np.column_stack([KINDS, COLOURS])[rows].ravel()
    vocabulary = Vocabulary(names, np.array([0, 0, 0, 1, 1, 1, 1]), rows.repeat(2), carried)
    return label(Vectors(values, np.arange(ITEMS) < ITEMS - 1), np.ones(ITEMS, dtype=bool), vocabulary, 2)


def test_a_photo_gets_its_category_and_its_colour():
    found = labelled(8)
    assert (np.sort(found.best[:-1]) == np.column_stack([KINDS, COLOURS])[:-1]).all()
    assert (found.categories[500:-1] == KINDS[500:-1]).mean() > 0.95
    assert found.best[-1].tolist() == [-1, -1] and found.categories[-1] == -1


def test_a_category_is_named_only_where_such_guesses_have_been_right():
    named = labelled(2).categories[~LABELLED]
    assert 0.2 < (named >= 0).mean() < 0.9 and (named == KINDS[~LABELLED])[named >= 0].mean() > 0.9
    assert (labelled(0).categories == -1).all()


def test_few_labelled_products_give_labels_but_name_no_category():
    found = labelled(8, np.arange(ITEMS) < 2)
    assert ((found.best[:, 0] == KINDS) | (found.best[:, 0] == COLOURS)).mean() > 0.9 and (found.categories == -1).all()
