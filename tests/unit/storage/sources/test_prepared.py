import os
import pickle
import random

import numpy as np
import pytest
from split_data import read_examples, read_items, read_sessions

from windowshop.storage.errors import DataError
from windowshop.storage.sessions.protocols import SplitSettings
from windowshop.storage.sources.prepared.source import PreparedSource
from windowshop.storage.store.layout import Layout

TRAIN = [[1, 2, 1], [2, 10], [2, 10], [10, 1, 4]]
TEST = ([[1, 2], [1], [4]], [7, 2, 4])
LEVELS, CATEGORIES = [3, 1, 2, 1], [1, 1, 2, 2]
MATRICES = {"text": "text", "image": "img", "pseudo_text": "imgText", "pseudo_image": "textImg"}


@pytest.fixture
def layout(tmp_path):
    (tmp_path / "data").mkdir()
    return Layout(tmp_path, "published")


def expanded(sessions):
    examples = [(items[:end], items[end]) for items in sessions for end in range(len(items) - 1, 0, -1)]
    return [prefix for prefix, _ in examples], [target for _, target in examples]


def six_lists(prefixes, targets):
    levels, categories = ([[of[item - 1] for item in items] for items in prefixes] for of in (LEVELS, CATEGORIES))
    return prefixes, levels, categories, LEVELS, CATEGORIES, targets


def publish(layout, **files):
    for name, content in files.items():
        (layout.project / "data" / f"{name}.txt").write_bytes(
            content if type(content) is bytes else pickle.dumps(content)
        )


def run(layout, settings=None, **keys):
    source = PreparedSource(source="prepared", path="data", **keys)
    source.fetch(layout)
    return source, source.ingest(layout), source.split(settings or SplitSettings(), layout)


def as_text(prefixes, targets):
    return [([str(item) for item in prefix], str(target)) for prefix, target in zip(prefixes, targets, strict=True)]


def test_srgnn_layout(layout):
    publish(layout, all_train_seq=TRAIN, test=TEST)
    _, ingested, report = run(layout)
    assert read_sessions(layout, "validation") == [["10", "1", "4"]]
    assert read_sessions(layout, "test") == [["1", "2", "7"], ["4", "4"]]
    known = {item: row["known"] for item, row in read_items(layout).items()}
    assert known == {"1": True, "2": True, "4": False, "7": False, "10": True}
    assert (ingested.events, report.events, report.protocol, report.repeats) == (15, 15, "prepared", "keep")
    assert report.examples == {"train": 4, "validation": 2, "test": 3}


@pytest.mark.parametrize("seed", range(5))
def test_both_training_files_give_one_split_and_any_test_examples_survive(layout, seed):
    rng = random.Random(seed)
    # With two items, neighbours often look like each other's prefixes.
    train, test = ([rng.choices([1, 2], k=rng.randint(2, 5)) for _ in range(60)] for _ in range(2))
    examples = [example for example in zip(*expanded(test), strict=True) if rng.random() < 0.8]
    published = tuple(map(list, zip(*examples, strict=True)))
    publish(layout, all_train_seq=train, test=published)
    report = run(layout)[2]
    assert sorted(read_examples(layout, "test")) == sorted(as_text(*published))
    assert (report.parts["train"], report.parts["validation"]) == (54, 6)

    (layout.project / "data/all_train_seq.txt").unlink()
    publish(layout, train=expanded(train))
    assert run(layout)[2] == report
    publish(layout, train=[column[::-1] for column in expanded(train[::-1])])  # shortest prefix first
    assert run(layout)[2] == report


def test_mmsbr_layout(layout):
    publish(layout, train=six_lists([[1, 2], [1], [3]], [3, 2, 1]), test=six_lists([[2, 2]], [1]))
    run(layout)
    assert read_examples(layout, "train", "validation", "test") == as_text([[1, 2], [1], [3], [2, 2]], [3, 2, 1, 1])
    assert [(item, row["price_level"], row["category"]) for item, row in read_items(layout).items()] == [
        ("1", 2, "1"),
        ("2", 0, "1"),
        ("3", 1, "2"),
        ("4", 0, "2"),
    ]


def test_a_catalogue_describes_items_but_adds_none(layout):
    publish(layout, all_train_seq=TRAIN, test=TEST)
    (layout.project / "items.csv").write_text("item,kind,price\n010,hats,3.5\n1,shoes,\n99,bags,2\n")
    items = {"path": "items.csv", "item": "item", "category": "kind", "price": "price"}
    _, ingested, _ = run(layout, items=items)
    described = {item: (row["category"], row["price"]) for item, row in read_items(layout).items()}
    assert described == dict.fromkeys("247", (None, None)) | {"1": ("shoes", None), "10": ("hats", 3.5)}
    assert (ingested.unmatched_events, ingested.unmatched_examples) == (8, ["2", "4", "7"])
    with pytest.raises(DataError, match="No item of the split"):
        run(layout, items=items | {"item": "kind"})


def test_a_pickle_that_names_a_global_is_refused_unrun(layout):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(layout.project / "made"),)

    publish(layout, all_train_seq=TRAIN, test=MakesFolder())
    with pytest.raises(DataError, match=r"test\.txt names the global \w+\.mkdir"):
        run(layout)
    assert not (layout.project / "made").exists()


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (b"1,2,3\n", "cannot be read as a pickle"),
        (pickle.dumps(TEST)[:-5], "cannot be read as a pickle"),
        ({"a": 1}, "holds a dict"),
        (([[1]], [2], [3]), "holds 3 entries"),
        (([[1], [2]], [2]), "2 prefixes and 1 targets"),
        (([[]], [2]), "0 items in entry 1"),
        (([1], [2]), "sessions as lists"),
        (([["a"]], [2]), "whole numbers"),
        (([[1]], [2**70]), "64 bits"),
        (([[1] * 10_001], [2]), "10,001 items"),
        (([[1] * 10_000] * 100_000, [2]), "unpacks to more than"),
        (([], []), "has 0 sessions"),
        (six_lists([[1]], [5]), "items other than the 1 to 4"),
        (six_lists([[1]], [2]), "differ in layout"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file_is_named_and_earlier_tables_stay(layout, test, message):
    publish(layout, all_train_seq=TRAIN, test=TEST)
    run(layout)
    before = {path: path.read_bytes() for path in layout.folder.iterdir()}
    publish(layout, test=test)
    with pytest.raises(DataError, match=message):
        run(layout)
    assert {path: path.read_bytes() for path in layout.folder.iterdir()} == before


def test_missing_files_are_named(layout):
    with pytest.raises(DataError, match=r"has no train\.txt or all_train_seq\.txt"):
        run(layout)
    publish(layout, all_train_seq=TRAIN)
    with pytest.raises(DataError, match=r"has no test\.txt"):
        run(layout)


def test_keys_that_would_change_the_split_are_refused(layout):
    publish(layout, all_train_seq=TRAIN, test=TEST)
    run(layout, SplitSettings(repeats="keep"))
    with pytest.raises(DataError, match="repeats and protocol cannot change it"):
        run(layout, SplitSettings(repeats="drop", protocol="srgnn"))


def save_matrices(layout):
    for offset, name in enumerate(MATRICES.values()):
        np.save(layout.project / f"data/{name}Matrixpca.npy", np.arange(1, 11)[:, None] + [0, offset / 4])


def test_feature_matrices_follow_the_items(layout):
    publish(layout, all_train_seq=TRAIN, test=TEST)
    source, _, _ = run(layout)
    assert source.feature_matrices(layout) == {}
    save_matrices(layout)
    assert len(source.fetch(layout)) == 6
    assert {name: matrix.tolist() for name, matrix in source.feature_matrices(layout).items()} == {
        name: [[item, item + offset / 4] for item in (1, 2, 4, 7, 10)] for offset, name in enumerate(MATRICES)
    }


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (None, "but not imgMatrixpca"),
        (np.zeros((9, 2)), r"shape \(9, 2\)"),
        (np.zeros((10, 3)), "differ in width"),
        (np.full((10, 2), np.nan), "not finite"),
        (np.full((10, 2), None), "not a plain NumPy array"),
    ],
)
def test_wrong_matrices_are_refused(layout, matrix, message):
    publish(layout, all_train_seq=TRAIN, test=TEST)
    source, _, _ = run(layout)
    save_matrices(layout)
    path = layout.project / "data/imgMatrixpca.npy"
    path.unlink()
    if matrix is not None:
        np.save(path, matrix)
    with pytest.raises(DataError, match=message):
        source.feature_matrices(layout)
