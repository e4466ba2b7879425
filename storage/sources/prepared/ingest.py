"""A published split, as this project's tables."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from windowshop.storage.errors import DataError
from windowshop.storage.net.private_urls import hide_urls
from windowshop.storage.schemas import EVENTS, ITEMS, PRODUCTS, SESSIONS
from windowshop.storage.sessions.summary import PARTS, SplitReport, Step, flatten, save_split, validation_size
from windowshop.storage.sources.base import IngestReport
from windowshop.storage.sources.prepared.pickles import (
    PublishedFile,
    PublishedSession,
    read_examples,
    read_whole_sessions,
)
from windowshop.storage.sources.shop.catalogue.read import read_catalogue
from windowshop.storage.sources.shop.products import as_tables
from windowshop.storage.sources.shop.settings import ItemsFile
from windowshop.storage.store.database import connect
from windowshop.storage.store.disk import read_table, replacing, write_table
from windowshop.storage.store.layout import Layout
from windowshop.storage.tables.load import Tally
from windowshop.storage.tables.rejects import Rejects
from windowshop.storage.tables.table import listed


def write_published(
    train_path: Path, test_path: Path, catalogue: ItemsFile | None, layout: Layout, max_rejected: float
) -> IngestReport:
    """Write `events` and `products` as any source does, and `published_sessions` and `published_items`."""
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
    if catalogue:
        products, report = _described(products, catalogue, layout, max_rejected, np.bincount(rows, minlength=len(ids)))
    products = hide_urls(products, layout)
    trained = np.isin(np.arange(len(ids)), rows[: sequences.offsets[sizes[0]].as_py()])
    sources = [train_path.name] * len(train.sessions) + [test_path.name] * len(test.sessions)
    tables = {
        "events": _events(sequences, published, sources),
        "products": products,
        "published_sessions": sessions,
        "published_items": _items(products, train.price_levels, trained),
    }
    with ExitStack() as renames:  # none is replaced until all are written
        for name, table in tables.items():
            write_table(table, renames.enter_context(replacing(layout.table(name))))
    return report


def save_published_split(layout: Layout) -> SplitReport:
    sessions = read_table(layout.table("published_sessions"))
    items = read_table(layout.table("published_items"))
    values, _ = flatten(sessions)
    step = Step(step="as published", events=len(values), sessions=len(sessions), items=len(np.unique(values)))
    notes = ["The test examples are the published ones. Validation is the last tenth of the training sessions."]
    return save_split(
        layout, sessions, items, protocol="prepared", repeats="keep", steps=[step], notes=notes, ties=None
    )


def read_matrices(files: Mapping[str, Path], layout: Layout) -> dict[str, NDArray[np.float32]]:
    ids = pc.cast(read_table(layout.table("products"), ["item_id"])["item_id"], pa.int64()).to_numpy()
    matrices = {name: _read_matrix(path, ids) for name, path in files.items()}
    for real in ("text", "image"):
        if matrices[real].shape != matrices[f"pseudo_{real}"].shape:
            raise DataError(
                f"{files[real]} and {files[f'pseudo_{real}'].name} differ in width, so they cannot be compared. "
                "Use matrices that were reduced to the same width."
            )
    return matrices


def _described(
    products: pa.Table, settings: ItemsFile, layout: Layout, max_rejected: float, events: NDArray[np.int64]
) -> tuple[pa.Table, IngestReport]:
    """The split's items with the catalogue's values. Its other products are left out: they would change the task."""
    tally = Tally(Rejects(layout.folder / "rejected.csv", max_rejected))
    with connect(layout.folder) as connection:
        catalogue = read_catalogue(connection, settings, (), layout.project, tally)
    rejected = tally.rejects.reasons
    rejected_file = tally.finish()
    ids = products["item_id"].to_pylist()
    details, _ = as_tables(catalogue.products, ())
    catalogue_ids = details["item_id"]
    spellings = [next(iter(found)) if len(found := catalogue.candidates(item)) == 1 else None for item in ids]
    unmatched = [row for row, spelling in enumerate(spellings) if spelling is None]
    if len(unmatched) == len(ids):
        raise DataError(
            f"No item of the split is in {settings.path}. The split's look like {listed(ids[:5])}; that file's like "
            f"{listed(catalogue_ids[:5].to_pylist())}. "
            "Set `item` in `items` to the column that holds the split's numbers."
        )
    rows = details.take(pc.index_in(pa.array(spellings), catalogue_ids))
    columns = [
        products[name] if name == "item_id" else pc.coalesce(rows[name], products[name]) for name in PRODUCTS.names
    ]
    return pa.table(columns, schema=PRODUCTS), IngestReport(
        events=events.sum(),
        products=len(ids),
        rejected=rejected,
        rejected_products=sum(rejected.values()),
        rejected_file=rejected_file,
        unmatched_events=events[unmatched].sum(),
        unmatched_examples=[ids[row] for row in unmatched[:5]],
        notes=tally.notes,
    )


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
    session_rows = pc.list_parent_indices(sequences)
    nothing = pa.nulls(len(session_rows))
    columns = {
        "session": session_rows.cast(pa.string()),
        "item_id": sequences.values.cast(pa.string()),
        "sequence": np.arange(len(session_rows)),
        "source": pa.array(sources).take(session_rows),
        "position": pa.array([session.position for session in published]).take(session_rows),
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
    """Return (items, width). Row i of the file belongs to item i + 1."""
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
