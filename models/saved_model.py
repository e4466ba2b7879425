"""A saved model: one self-contained folder, which takes and returns the shop's own item IDs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property, lru_cache, partial
from itertools import compress, islice
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from windowshop.models.data.arrays import map_arrays, write_arrays
from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Flags, Indices, Prefixes
from windowshop.models.errors import ModelError
from windowshop.models.filters import NO_FILTERS, Filters, Listing
from windowshop.models.histories import Histories
from windowshop.models.migrations import FORMAT_VERSION, migrate_description, migrate_settings, migrate_weights
from windowshop.models.model_folder import damaged, read_description, resolve, verify, write_description
from windowshop.models.placements.explanations import Explanation, as_column, explanation
from windowshop.models.placements.routing import Placements, check_placement
from windowshop.models.placements.sales import Sales
from windowshop.models.query import Placement, User
from windowshop.models.recommenders import create, plugin_settings
from windowshop.models.recommenders.base import Recommender
from windowshop.models.requests.dialect import Dialect
from windowshop.models.requests.merchandising import Merchandiser, Ranking
from windowshop.models.requests.shoppers import Asked, Session, Shoppers, read_events
from windowshop.models.rules import NO_RULES, Rules, Scope
from windowshop.models.settings import SETTINGS

if TYPE_CHECKING:
    from windowshop.models.placements.search import Photo

EXPLAINED_PER_CHUNK = 20_000  # reasons are Python objects until they reach their column
CUSTOMERS_PER_CHUNK = 2048  # each brings a history
MERCHANDISERS_KEPT = 12

Reasons = list[list[Explanation]]


class Recommendations(list[str]):
    """Item IDs, best first."""

    def __init__(
        self,
        items: Iterable[str],
        scores: Iterable[float],
        unknown: Iterable[str],
        reasons: Reasons | None = None,
        unknown_categories: Iterable[str] = (),
    ) -> None:
        super().__init__(items)
        self.scores = list(scores)
        self.unknown = list(unknown)  # the session's IDs that the model does not know, which it skipped
        self.reasons = reasons  # on request: each item's, the strongest first
        self.unknown_categories = list(unknown_categories)  # those in the request that no item has


@dataclass(frozen=True)
class SavedModel:
    name: str
    recommender: Recommender[Any]
    counts: Indices  # how often each item occurs in training
    record: dict[str, Any]  # how it was trained and how it scored
    sales: Sales | None = None  # without them, `counts` are all that is known of what sells
    dialect: Dialect = field(default_factory=Dialect)
    rules: Rules = NO_RULES  # the config's, which hold for every request
    histories: Histories | None = None
    folder: Path | None = None  # that it was loaded from

    def __getstate__(self) -> dict[str, Any]:
        """A pickled copy makes its own indexes."""
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def recommend(
        self,
        session: Session = (),
        k: int = 20,
        *,
        user: User | None = None,
        placement: Placement = "next",
        filters: Filters | None = None,
        rules: Rules | None = None,
        explain: bool = False,
    ) -> Recommendations:
        """The best `k` items for a `session`: its IDs or events, oldest first, or a whole query."""
        return self.recommend_each(
            [session], k, user=user, placement=placement, filters=filters, rules=rules, explain=explain
        )[0]

    def recommend_each(
        self,
        sessions: Iterable[Session],
        k: int = 20,
        *,
        user: User | None = None,
        placement: Placement = "next",
        filters: Filters | None = None,
        rules: Rules | None = None,
        explain: bool = False,
    ) -> list[Recommendations]:
        """What `recommend` gives for each session, worked out together."""
        allowed = self.check(k, placement, filters, rules)
        queries = [Asked.of(session, user, placement) for session in sessions]
        shown_ids = self.listing.shown_ids(filters)
        unknown_categories = self.unknown_categories(filters, rules)
        places: dict[Placement, list[int]] = {}
        for place, query in enumerate(queries):
            places.setdefault(query.placement, []).append(place)
        answers: list[Any] = [None] * len(queries)
        for own_placement, own_places in places.items():
            shoppers, unknown = Shoppers.of([queries[place] for place in own_places], self.listing.rows, self.dialect)
            row = 0
            for ranking, reasons in self._answer(shoppers, own_placement, k, allowed, rules, explain):
                explained = iter(reasons)
                for items, scores in zip(ranking.items.tolist(), ranking.scores.tolist(), strict=True):
                    if not isfinite(sum(scores)):  # the items have run out
                        items = list(compress(items, map(isfinite, scores)))
                        scores = list(filter(isfinite, scores))
                    answers[own_places[row]] = Recommendations(
                        [shown_ids[item] for item in items],
                        scores,
                        unknown[row],
                        list(islice(explained, len(items))) if explain else None,
                        unknown_categories,
                    )
                    row += 1
        return answers

    def recommend_many(
        self,
        events: Any,
        k: int = 20,
        *,
        placement: Placement = "next",
        filters: Filters | None = None,
        rules: Rules | None = None,
        explain: bool = False,
    ) -> tuple[pa.Table, list[str]]:
        """From `session_id, item_id` in order to `session_id, rank, item_id, score`, and the unknown IDs.

        `events` is an Arrow table, or a pandas or Polars frame. It may also have `user_id`, `event_type` and `time`.
        A row without an `item_id` is no event, and only names a session and its user.
        """
        sessions, shoppers, unknown = read_events(events, self.recommender.catalogue, self.dialect)
        allowed = self.check(k, placement, filters, rules)
        tables = []
        start = 0
        for (items, scores, _), reasons in self._answer(shoppers, placement, k, allowed, rules, explain):
            found = np.isfinite(scores)  # (sessions, k)
            rows, ranks = np.nonzero(found)
            columns = {
                "session_id": sessions.take(start + rows),
                "rank": ranks + 1,
                "item_id": self._shown(items[found], filters),
                "score": scores[found],
            }
            tables.append(pa.table(columns | ({"reasons": as_column(reasons)} if explain else {})))
            start += len(items)
        return pa.concat_tables(tables), unknown

    def rerank(
        self,
        page: Iterable[str],
        session: Session = (),
        *,
        user: User | None = None,
        rules: Rules | None = None,
        explain: bool = False,
    ) -> Recommendations:
        """Every ID of the `page` as it was given, the best for this shopper first.

        Those that would not be recommended come last in their given order, and score -inf.
        """
        in_stock = self.check(rules=rules)
        ids = Asked.of(page, None, "next").ids
        query = Asked.of(session, user, "next")
        rows = self.listing.rows.find(ids)
        places: dict[int, list[int]] = {}  # a page may hold a product twice, or several of its variants
        for place, row in enumerate(rows):
            if row >= 0:
                places.setdefault(row, []).append(place)
        allowed = np.zeros(len(self.counts), dtype=bool)
        allowed[list(places)] = True if in_stock is None else in_stock[list(places)]
        shoppers, [unknown] = Shoppers.of([query], self.listing.rows, self.dialect)
        prefixes = self._prefixes(shoppers, query.placement)
        merchandiser = self._merchandiser(rules, "rerank")
        top = partial(self.placements.top, query.placement)
        ranking = merchandiser.rank(top, prefixes, max(1, len(places)), allowed, keep_capped=True)
        found = np.isfinite(ranking.scores[0])
        reasons = self._explain(query.placement, prefixes, ranking, merchandiser) if explain else []
        ranks = {place: rank for rank, item in enumerate(ranking.items[0, found].tolist()) for place in places[item]}
        ranks |= {place: -1 for place in range(len(ids)) if place not in ranks}
        scores = [*ranking.scores[0, found].tolist(), -np.inf]
        reasons.append([explanation("not_scored")])
        return Recommendations(
            [ids[place] for place in ranks],
            [scores[rank] for rank in ranks.values()],
            unknown + [item for item, row in zip(ids, rows, strict=True) if row < 0],
            [reasons[rank] for rank in ranks.values()] if explain else None,
            self.unknown_categories(None, rules),
        )

    def similar(
        self,
        *,
        photo: "Photo | None" = None,
        phrase: str | None = None,
        k: int = 20,
        filters: Filters | None = None,
        rules: Rules | None = None,
        encoder: str | PathLike[str] | None = None,
    ) -> Recommendations:
        """The `k` items that look most like a photo or a phrase. `encoder` is a folder with a copy of the model's."""
        from windowshop.models.placements.search import Search

        self.check(k, "similar", filters, rules)
        search = Search(self.recommender.catalogue, self.record, self.folder, photo, phrase, encoder)
        allowed = self.listing.allowed(filters or NO_FILTERS)
        ranking = self._merchandiser(rules, "similar").rank(
            search.top, Prefixes.of([[]]), min(k, len(self.counts)), allowed
        )
        found = np.isfinite(ranking.scores)
        ids = self._shown(ranking.items[found], filters).to_pylist()
        return Recommendations(ids, ranking.scores[found].tolist(), [], None, self.unknown_categories(filters, rules))

    def without_rules(self) -> Self:
        """For judging the model: what a shop pins or blocks says nothing of it."""
        return replace(self, rules=NO_RULES) if self.rules else self

    def check(
        self, k: int = 1, placement: Placement = "next", filters: Filters | None = None, rules: Rules | None = None
    ) -> Flags | None:
        """Refuse what this model cannot answer. Return a mask of the items that pass, or None where all do."""
        if k < 1:
            raise ModelError(f"k must be 1 or more, not {k}.")
        check_placement(placement)
        allowed = self.listing.allowed(filters)
        if rules:
            self.listing.check_rules(rules)
        return allowed

    def unknown_categories(self, filters: Filters | None, rules: Rules | None = None) -> list[str]:
        if filters is None and rules is None:
            return []
        return self.listing.unknown_categories(
            [*((filters or NO_FILTERS).categories or ()), *(rules or NO_RULES).categories]
        )

    def save(self, folder: Path) -> None:
        """Files that are in the folder already become part of the model."""
        model = self.recommender
        items, arrays = model.catalogue.to_saved()
        items = items.append_column("count", [self.counts])
        description = {
            "windowshop_format": FORMAT_VERSION,
            "model": self.name,
            "settings": model.settings.model_dump(),
            "repeats": model.repeats,
            "record": self.record,
        }
        description |= {"dialect": asdict(self.dialect), "rules": self.rules.model_dump(exclude_defaults=True)}
        if names := model.ranker_feature_names:
            description["features"] = names
        if self.sales is not None:
            sales, description["sales"] = self.sales.grown(len(items)).to_saved()
            arrays |= sales
        if not model.settings.implementation.startswith("."):
            description["class"] = model.settings.implementation
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(items, folder / "items.parquet", compression="zstd")
        write_arrays(model.state() | arrays, folder / "weights.safetensors")
        if self.histories:
            self.histories.share_with(folder)
        write_description(folder, description)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        path = resolve(Path(folder))
        saved = verify(path)
        try:
            description = migrate_description(saved)
            with pq.ParquetFile(path / "items.parquet") as file:
                items = file.read()
            state = map_arrays(path / "weights.safetensors", writable="class" in description)  # a plug-in may write
            kind = plugin_settings(description["class"]) if "class" in description else SETTINGS[description["model"]]
            settings = kind.model_validate(migrate_settings(description["settings"], kind))
            model = create(settings, Catalogue.from_saved(items, state), repeats=description["repeats"])
            sales = Sales.from_saved(state, description.get("sales", {}))
            model.restore(migrate_weights(state, saved["windowshop_format"], type(model)))
            dialect = Dialect(**description.get("dialect", {}))
            rules = Rules.model_validate(description.get("rules", {}))
        except ImportError as error:
            raise ModelError(
                f"{path} needs {error.name}, which is not installed. The serving-only install answers with blend, sknn "
                "and spop. Publish one of those, or use the whole install: pip install ."
            ) from error
        except (PermissionError, MemoryError, RuntimeError) as error:  # a full GPU says nothing of the files
            raise ModelError(f"{path} cannot be opened just now ({error}).") from error
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(path, error) from error
        counts = items["count"].to_numpy()
        record = description["record"]
        return cls(description["model"], model, counts, record, sales, dialect, rules, Histories(path), path.absolute())

    @cached_property
    def listing(self) -> Listing:
        return Listing(self.recommender.catalogue)

    @cached_property
    def placements(self) -> Placements:
        return Placements(self.recommender, self.sales or Sales.of_counts(self.counts))

    @cached_property
    def _merchandiser(self) -> Callable[[Rules | None, Scope], Merchandiser]:
        """For a request's rules. Most requests bring none, or the same ones as many before."""
        usual = self.rules
        listing = self.listing
        offered = self.recommender.catalogue.offered

        @lru_cache(MERCHANDISERS_KEPT)
        def merchandiser(rules: Rules | None, scope: Scope) -> Merchandiser:
            return Merchandiser((usual + rules if rules else usual).within(scope), listing, offered)

        return merchandiser

    def _prefixes(self, shoppers: Shoppers, placement: Placement) -> Prefixes:
        prefixes = shoppers.prefixes(self.histories, lambda: self.placements.products)
        # `similar` is about the last product, also when the shopper has come back to it.
        return prefixes if placement == "similar" else self._as_trained(prefixes)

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

    def _answer(
        self,
        shoppers: Shoppers,
        placement: Placement,
        k: int,
        allowed: Flags | None,
        rules: Rules | None,
        explain: bool,
    ) -> Iterator[tuple[Ranking, Reasons]]:
        """For one chunk of shoppers after another."""
        k = min(k, len(self.counts))
        merchandiser = self._merchandiser(rules, placement)
        top = partial(self.placements.top, placement)
        count = len(shoppers)
        size = CUSTOMERS_PER_CHUNK if shoppers.users else count
        size = max(1, min(size, EXPLAINED_PER_CHUNK // k) if explain else size)
        for start in range(0, count or 1, size):
            prefixes = self._prefixes(shoppers if size >= count else shoppers[start : start + size], placement)
            ranking = merchandiser.rank(top, prefixes, k, allowed)
            yield ranking, self._explain(placement, prefixes, ranking, merchandiser) if explain else []

    def _explain(
        self, placement: Placement, prefixes: Prefixes, ranking: Ranking, merchandiser: Merchandiser
    ) -> Reasons:
        """The reasons for each of the items that were found, row after row."""
        shown_ids = self.recommender.catalogue.shown_ids
        evidence = self.placements.reasons(placement, prefixes, ranking.items)
        pinned = ranking.pinned.tolist()
        boosted = (merchandiser.factors[ranking.items] > 1).tolist()
        explained = []
        for row, place in np.argwhere(np.isfinite(ranking.scores)).tolist():
            reasons = [*evidence[row][place], ("boosted", None)] if boosted[row][place] else evidence[row][place]
            named = [explanation(kind, None if item is None else shown_ids[item]) for kind, item in reasons]
            explained.append([explanation("pinned")] if pinned[row][place] else named)
        return explained


def describe(folder: Path) -> dict[str, Any]:
    """A saved model's name, settings and record, without its weights."""
    return migrate_description(read_description(folder))
