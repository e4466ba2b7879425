"""A saved model: one self-contained folder, which takes and returns the shop's own item IDs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from windowshop.models.data.catalogue import Catalogue, rows_in
from windowshop.models.data.sessions import Flags, Floats, Indices, Prefixes
from windowshop.models.errors import ModelError
from windowshop.models.evaluation.topk import commonest_first
from windowshop.models.explanations import COLUMN_TYPE, Explanation, as_column, explanation
from windowshop.models.filters import NO_FILTERS, Filters, Listing
from windowshop.models.migrations import FORMAT_VERSION, migrate_description, migrate_weights
from windowshop.models.model_folder import damaged, read_description, resolve, verify, write_description
from windowshop.models.recommenders import create, plugin_settings
from windowshop.models.recommenders.base import Recommender
from windowshop.models.settings import SETTINGS

EXPLAINED_PER_CHUNK = 20_000  # reasons are Python objects until they reach their column


class Recommendations(list[str]):
    """Item IDs, best first."""

    def __init__(
        self,
        items: Iterable[str],
        scores: Iterable[float],
        unknown: Iterable[str],
        reasons: list[list[Explanation]] | None = None,
    ) -> None:
        super().__init__(items)
        self.scores = list(scores)
        self.unknown = list(unknown)  # the session's IDs that the model does not know, which it skipped
        self.reasons = reasons  # on request: each item's, the strongest first


@dataclass(frozen=True)
class SavedModel:
    name: str
    recommender: Recommender[Any]
    counts: Indices  # how often each item occurs in training, for sessions that are empty
    record: dict[str, Any]  # how it was trained and how it scored

    def recommend(
        self, session: Iterable[str], k: int = 20, *, filters: Filters | None = None, explain: bool = False
    ) -> Recommendations:
        """The `k` items likeliest to follow `session`, oldest item first. An empty session gets popular items."""
        return self.recommend_each([session], k, filters=filters, explain=explain)[0]

    def recommend_each(
        self, sessions: Iterable[Iterable[str]], k: int = 20, *, filters: Filters | None = None, explain: bool = False
    ) -> list[Recommendations]:
        """What `recommend` gives for each session, worked out together."""
        sessions_as_ids = list(map(_ids, sessions))
        rows = self.listing.rows
        shown_ids = self.listing.shown_ids(filters)
        prefixes = self._as_trained(
            Prefixes.of([[rows[item] for item in ids if item in rows] for ids in sessions_as_ids])
        )
        items, scores = self._rank(prefixes, k, filters)
        found = np.isfinite(scores)  # (sessions, k)
        # These hold all sessions' recommendations end to end.
        best_ids = [shown_ids[item] for item in items[found].tolist()]
        best_scores = scores[found].tolist()
        reasons = self._explain(prefixes, items, found) if explain else None
        spans = pairwise([0, *found.sum(1).cumsum().tolist()])
        return [
            Recommendations(
                best_ids[start:end],
                best_scores[start:end],
                [item for item in ids if item not in rows],
                None if reasons is None else reasons[start:end],
            )
            for ids, (start, end) in zip(sessions_as_ids, spans, strict=True)
        ]

    def recommend_many(
        self, events: Any, k: int = 20, *, filters: Filters | None = None, explain: bool = False
    ) -> tuple[pa.Table, list[str]]:
        """From `session_id, item_id` in order to `session_id, rank, item_id, score`, and the unknown IDs.

        `events` is an Arrow table, or a pandas or Polars frame.
        """
        try:
            events = pa.table(events)
        except (TypeError, ValueError, pa.ArrowException) as error:
            raise ModelError(
                "The sessions must be an Arrow table, or a pandas or Polars frame with one type in each column."
            ) from error
        if missing := [name for name in ("session_id", "item_id") if name not in events.column_names]:
            raise ModelError(f"The sessions lack {' and '.join(missing)}; they have {', '.join(events.column_names)}.")
        if events["session_id"].null_count or events["item_id"].null_count:
            raise ModelError("Some rows have no session_id or no item_id. Fill them in, or leave those rows out.")
        try:
            session_ids = _plain(events["session_id"])
            item_ids = _plain(events["item_id"]).cast(pa.string())
            sessions = pc.unique(session_ids)
        except pa.ArrowException as error:
            raise ModelError(f"session_id and item_id must hold one text or whole number a row ({error}).") from error
        items = rows_in(self.recommender.catalogue, item_ids)
        known = items >= 0
        session_rows = pc.index_in(session_ids, sessions).to_numpy()[known]
        lengths = np.bincount(session_rows, minlength=len(sessions))
        ends = np.cumsum(lengths)
        prefixes = Prefixes(items[known][np.argsort(session_rows, kind="stable")], ends - lengths, ends)
        prefixes = self._as_trained(prefixes)
        best, scores = self._rank(prefixes, k, filters)
        found = np.isfinite(scores)  # (sessions, k)
        rows, ranks = np.nonzero(found)
        table = pa.table(
            {
                "session_id": sessions.take(rows),
                "rank": ranks + 1,
                "item_id": self._shown(best[found], filters),
                "score": scores[found],
            }
        )
        if explain:
            size = max(1, EXPLAINED_PER_CHUNK // best.shape[1])
            parts = (slice(start, start + size) for start in range(0, len(prefixes), size))
            chunks = [as_column(self._explain(prefixes[part], best[part], found[part])) for part in parts]
            table = table.append_column("reasons", pa.chunked_array(chunks, COLUMN_TYPE))
        return table, pc.unique(item_ids.filter(pa.array(~known))).to_pylist()

    def save(self, folder: Path) -> None:
        """Files that are in the folder already become part of the model."""
        model = self.recommender
        items = model.catalogue.to_arrow().append_column("count", [self.counts])
        description = {
            "windowshop_format": FORMAT_VERSION,
            "model": self.name,
            "settings": model.settings.model_dump(),
            "repeats": model.repeats,
            "record": self.record,
        }
        if not model.settings.implementation.startswith("."):
            description["class"] = model.settings.implementation
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(items, folder / "items.parquet", compression="zstd")
        (folder / "weights.safetensors").write_bytes(save(model.state()))
        write_description(folder, description)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        path = resolve(Path(folder))
        saved = verify(path)
        try:
            description = migrate_description(saved)
            with pq.ParquetFile(path / "items.parquet") as file:
                items = file.read()
            state = load_file(path / "weights.safetensors")
            kind = plugin_settings(description["class"]) if "class" in description else SETTINGS[description["model"]]
            settings = kind.model_validate(description["settings"])
            model = create(settings, Catalogue.from_arrow(items), repeats=description["repeats"])
            model.restore(migrate_weights(state, saved["windowshop_format"], type(model)))
        except (PermissionError, MemoryError, RuntimeError) as error:  # a full GPU says nothing of the files
            raise ModelError(f"{path} cannot be opened just now ({error}).") from error
        except (OSError, ValueError, KeyError, SafetensorError) as error:
            raise damaged(path, error) from error
        return cls(description["model"], model, items["count"].to_numpy(), description["record"])

    @cached_property
    def listing(self) -> Listing:
        return Listing(self.recommender.catalogue)

    @cached_property
    def _popular(self) -> tuple[Indices, Floats]:
        """The offered items, commonest first, and each one's share of all events."""
        order = commonest_first(self.counts)
        order = order[self.recommender.catalogue.offered[order]]
        return order, self.counts[order] / self.counts.sum()

    def _as_trained(self, prefixes: Prefixes) -> Prefixes:
        """Where the training dropped repeats, a shop's product counts once, under however many IDs it comes."""
        if self.recommender.repeats or "aliases" not in self.recommender.catalogue.listing:
            return prefixes
        if len(prefixes) == 1 and len(set(prefixes.items.tolist())) == len(prefixes.items):  # the usual request
            return prefixes
        return prefixes.without_repeats()

    def _shown(self, items: Indices, filters: Filters | None) -> pa.Array:
        shown_ids = self.listing.shown_ids(filters)
        occurs = np.bincount(items) > 0
        distinct = pa.array([shown_ids[item] for item in np.flatnonzero(occurs).tolist()], pa.string())
        return distinct.take((np.cumsum(occurs) - 1)[items])

    def _rank(self, prefixes: Prefixes, k: int, filters: Filters | None) -> tuple[Indices, Floats]:
        """The best items and their scores, (sessions, k) each. A score is -inf where too few items pass the filters."""
        if k < 1:
            raise ModelError(f"k must be 1 or more, not {k}.")
        k = min(k, len(self.counts))
        allowed = self.listing.allowed(filters or NO_FILTERS)
        items = np.zeros((len(prefixes), k), dtype=np.int64)
        scores = np.full((len(prefixes), k), -np.inf)
        empty = prefixes.lengths == 0
        if empty.any():
            popular, shares = self._popular
            places = np.arange(min(k, len(popular))) if allowed is None else np.flatnonzero(allowed[popular])[:k]
            items[empty, : len(places)] = popular[places]
            scores[empty, : len(places)] = shares[places]
        if not empty.all():
            items[~empty], scores[~empty] = self.recommender.top(prefixes[~empty], k, allowed)
        return items, scores

    def _explain(self, prefixes: Prefixes, items: Indices, found: Flags) -> list[list[Explanation]]:
        """The reasons for each of the items that were `found`, row after row."""
        shown_ids = self.recommender.catalogue.shown_ids
        non_empty = prefixes.lengths > 0
        answers = iter(self.recommender.reasons(prefixes[non_empty], items[non_empty]) if non_empty.any() else ())
        explained: list[list[Explanation]] = []
        for has_items, row in zip(non_empty.tolist(), found.tolist(), strict=True):
            if has_items:
                explained += (
                    [explanation(kind, None if item is None else shown_ids[item]) for kind, item in reasons]
                    for reasons in compress(next(answers), row)
                )
            else:
                explained += ([explanation("popular")] for _ in range(sum(row)))
        return explained


def describe(folder: Path) -> dict[str, Any]:
    """A saved model's name, settings and record, without its weights."""
    return migrate_description(read_description(folder))


def _ids(session: Iterable[str]) -> list[str]:
    if isinstance(session, str):
        raise TypeError(f"A session is a list of item IDs, such as [{session!r}].")
    return [str(item) for item in session]


def _plain(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """IDs as pandas, Polars and DuckDB write them, in a type that Arrow can look up."""
    if pa.types.is_dictionary(ids.type):
        values = pa.string() if pa.types.is_string_view(ids.type.value_type) else ids.type.value_type
        return _plain(ids.cast(pa.dictionary(ids.type.index_type, values)).cast(values))
    if isinstance(ids.type, pa.BaseExtensionType):
        return pa.chunked_array([[str(value) for value in ids.to_pylist()]], pa.string())
    if pa.types.is_floating(ids.type):
        return ids.cast(pa.int64())
    return ids.cast(pa.string()) if pa.types.is_string_view(ids.type) else ids
