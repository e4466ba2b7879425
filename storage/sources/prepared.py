"""A split that a paper published: its sessions, parts and test examples are taken as they are."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from windowshop.storage.disk import read_table, write_table
from windowshop.storage.errors import DataError
from windowshop.storage.layout import Layout
from windowshop.storage.protocols import SplitSettings
from windowshop.storage.schemas import EVENTS, ITEMS, PRODUCTS, SESSIONS
from windowshop.storage.sources.base import IngestReport, Source
from windowshop.storage.sources.pickled_splits import (
    PublishedFile,
    PublishedSession,
    read_examples,
    read_whole_sessions,
)
from windowshop.storage.split_report import PARTS, SplitReport, Step, flatten, save_split, validation_size

# The MMSBR authors name a pseudo-modality by its origin first: imgText is the text made from an image.
_MATRICES = {
    "text": "textMatrixpca.npy",
    "image": "imgMatrixpca.npy",
    "pseudo_text": "imgTextMatrixpca.npy",
    "pseudo_image": "textImgMatrixpca.npy",
}


class PreparedSource(Source):
    source: Literal["prepared"] = "prepared"
    path: Path
    items: dict[str, Any] | None = None

    def fetch(self, layout: Layout) -> list[Path]:
        return [*self._split_files(layout), *self._matrix_files(layout).values()]

    def ingest(self, layout: Layout) -> IngestReport:
        """Also writes `published_sessions` and `published_items`, from which `adopt_split` makes the split."""
        train_path, test_path = self._split_files(layout)
        train = read_examples(train_path) if train_path.name == "train.txt" else read_whole_sessions(train_path)
        test = read_examples(test_path)
        _check_pair(train, test, train_path, test_path)

        published = train.sessions + test.sessions
        sequences = pa.array([session.items for session in published], pa.list_(pa.int64()))
        values = sequences.values.to_numpy()
        ids = np.unique(values) if train.price_levels is None else np.arange(1, len(train.price_levels) + 1)
        held_out = validation_size(len(train.sessions))
        sizes = [len(train.sessions) - held_out, held_out, len(test.sessions)]
        rows = np.searchsorted(ids, values)
        columns = [
            pa.array(PARTS).take(np.repeat(range(len(PARTS)), sizes)),
            pa.nulls(len(published)),
            pa.ListArray.from_arrays(sequences.offsets, rows),
            [session.first_target for session in published],
        ]
        sessions = pa.table(columns, schema=SESSIONS)

        products = _products(ids, train.categories)
        report = IngestReport(events=len(values), products=len(ids))
        trained = np.isin(np.arange(len(ids)), rows[: sequences.offsets[sizes[0]].as_py()])
        sources = [train_path.name] * len(train.sessions) + [test_path.name] * len(test.sessions)
        write_table(_events(sequences, published, sources), layout.table("events"))
        write_table(products, layout.table("products"))
        write_table(sessions, layout.table("published_sessions"))
        write_table(_items(products, train.price_levels, trained), layout.table("published_items"))
        return report

    def adopt_split(self, settings: SplitSettings, layout: Layout) -> SplitReport:
        """Write `sessions` and `items`. Keys that would change the published examples are errors."""
        keys = settings.split_overrides() | {"protocol": settings.protocol}
        if refused := [key for key, value in keys.items() if value not in ("keep", "default")]:
            raise DataError(
                f"A prepared split is used as published, so {' and '.join(refused)} cannot change it. "
                "Remove that from the data set's table, or start from the raw files."
            )
        sessions, items = read_table(layout.table("published_sessions")), read_table(layout.table("published_items"))
        values, _ = flatten(sessions)
        step = Step(step="as published", events=len(values), sessions=len(sessions), items=len(np.unique(values)))
        notes = ["The test examples are the published ones. Validation is the last tenth of the training sessions."]
        return save_split(
            layout, sessions, items, protocol="prepared", repeats="keep", steps=[step], notes=notes, ties=None
        )

    def feature_matrices(self, layout: Layout) -> dict[str, NDArray[np.float32]] | None:
        """The MMSBR authors' four matrices, row for row with `items`, or None where the folder has none."""
        files = self._matrix_files(layout)
        if not files:
            return None
        ids = pc.cast(read_table(layout.table("items"), ["item_id"])["item_id"], pa.int64()).to_numpy()
        matrices = {name: _read_matrix(path, ids) for name, path in files.items()}
        for real in ("text", "image"):
            if matrices[real].shape != matrices[f"pseudo_{real}"].shape:
                raise DataError(
                    f"{files[real]} and {files[f'pseudo_{real}'].name} differ in width, so they cannot be compared. "
                    "Use matrices that were reduced to the same width."
                )
        return matrices

    def _split_files(self, layout: Layout) -> tuple[Path, Path]:
        folder = layout.home / self.path
        # train.txt comes first because it is what the papers trained on.
        train = next((path for name in ("train.txt", "all_train_seq.txt") if (path := folder / name).is_file()), None)
        if train is None or not (folder / "test.txt").is_file():
            raise DataError(
                f"{folder} has no {'test.txt' if train else 'train.txt or all_train_seq.txt'}. "
                "Set path to the folder that holds test.txt and either train.txt or all_train_seq.txt."
            )
        return train, folder / "test.txt"

    def _matrix_files(self, layout: Layout) -> dict[str, Path]:
        files = {name: layout.home / self.path / file for name, file in _MATRICES.items()}
        missing = [path.name for path in files.values() if not path.is_file()]
        if 0 < len(missing) < len(files):
            raise DataError(
                f"{layout.home / self.path} has some of MMSBR's four feature matrices, but not {', '.join(missing)}. "
                "Add the rest, or remove them all."
            )
        return {} if missing else files


def _check_pair(train: PublishedFile, test: PublishedFile, train_path: Path, test_path: Path) -> None:
    if (train.price_levels, train.categories) != (test.price_levels, test.categories):
        raise DataError(
            f"{train_path} and {test_path.name} differ in layout, or in their items' price levels or categories. "
            "Take both from the same release of the data set."
        )
    for file, path, least in ((train, train_path, 2), (test, test_path, 1)):
        if len(file.sessions) < least:
            raise DataError(f"{path} has {len(file.sessions)} sessions and needs {least} or more. Use the whole file.")


def _events(sequences: pa.ListArray, published: list[PublishedSession], sources: list[str]) -> pa.Table:
    owners = pc.list_parent_indices(sequences)
    nothing = pa.nulls(len(owners))
    columns = {
        "session": owners.cast(pa.string()),
        "item_id": sequences.values.cast(pa.string()),
        "sequence": np.arange(len(owners)),
        "source": pa.array(sources).take(owners),
        "position": pa.array([session.position for session in published]).take(owners),
    }
    return pa.table([columns.get(name, nothing) for name in EVENTS.names], schema=EVENTS)


def _products(ids: NDArray[np.int64], categories: list[int] | None) -> pa.Table:
    nothing = pa.nulls(len(ids))
    columns = {
        "item_id": pa.array(ids).cast(pa.string()),
        "category": nothing if categories is None else pa.array(categories).cast(pa.string()),
        "listed": np.full(len(ids), categories is not None),
    }
    return pa.table([columns.get(name, nothing) for name in PRODUCTS.names], schema=PRODUCTS)


def _items(products: pa.Table, price_levels: list[int] | None, trained: NDArray[np.bool_]) -> pa.Table:
    columns = {
        "current_price": products["price"],
        "price_level": pa.nulls(len(products)) if price_levels is None else np.array(price_levels) - 1,
        "known": products["listed"].to_numpy() | trained,
    }
    return pa.table([columns[name] if name in columns else products[name] for name in ITEMS.names], schema=ITEMS)


def _read_matrix(path: Path, ids: NDArray[np.int64]) -> NDArray[np.float32]:
    """Row i of the file belongs to item i + 1."""
    fix = "Use the matrices that were published with this train.txt."
    try:
        # Mapping checks the header's shape against the file's size, and never unpickles.
        matrix = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OSError) as error:
        raise DataError(f"{path} is not a plain NumPy array ({error}). {fix}") from error
    if matrix.dtype.kind not in "fiu" or matrix.ndim != 2 or len(matrix) != ids.max() or ids.min() < 1:
        raise DataError(
            f"{path} holds {matrix.dtype} in the shape {matrix.shape}, where one row of numbers is expected for "
            f"each of the items 1 to {ids.max():,}. {fix}"
        )
    rows = np.array(matrix[ids - 1], dtype=np.float32)
    if not np.isfinite(rows).all():
        raise DataError(f"{path} holds values that are not finite. {fix}")
    return rows
