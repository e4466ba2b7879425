"""The endpoints."""

import asyncio
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from windowshop.models.rules import Scope
from windowshop.models.saved_model import Recommendations, SavedModel
from windowshop.pipelines.serving import batches
from windowshop.pipelines.serving.messages import (
    BatchAnswer,
    BatchQuery,
    DatasetQuery,
    Health,
    Marks,
    RerankAnswer,
    RerankQuery,
    SessionAnswer,
    SessionQuery,
    Shopper,
    StockAnswer,
    StockListing,
    StockQuery,
    Versions,
)
from windowshop.pipelines.serving.metrics import MEDIA_TYPE, Metrics, Sample, family
from windowshop.pipelines.serving.published import Loaded, Published
from windowshop.pipelines.serving.recommend import first_fault
from windowshop.pipelines.serving.shown import ShownLog
from windowshop.pipelines.serving.stock import FOLDER, Stock
from windowshop.pipelines.serving.web.access import Key
from windowshop.pipelines.serving.web.description import describe
from windowshop.pipelines.serving.web.routes import Answers, Endpoint, Fault, RefusalError, Reply, Request, Route
from windowshop.storage.errors import DataError

LARGE_BODY_BYTES = 32_000  # a larger one is parsed on a thread, while the loop goes on

_KEY_FAULTS: Answers = {
    401: (Fault, "The request needs the API key, which is missing or wrong."),
    403: (Fault, "The request needs an API key, and the service has none."),
    503: (Fault, "The data set has no model yet, or its stock marks cannot be read or written."),
}
_FAULTS: Answers = _KEY_FAULTS | {
    404: (Fault, "No such data set is served."),
    408: (Fault, "The body came too slowly."),
    413: (Fault, "The body is too large."),
    422: (Fault, "The request is malformed or past a limit, or the model cannot answer a filter or a rule."),
}

AnyQuery = TypeVar("AnyQuery", bound=DatasetQuery)


class Service:
    def __init__(
        self, project: Path, published: Mapping[str, Published], key: Key, metrics: Metrics, shown: ShownLog | None
    ) -> None:
        self._project = project
        self._published = published
        self._stocks = {name: Stock(project, name) for name in published}
        self._key = key
        self._metrics = metrics
        self._shown = shown
        self._slicer = batches.Slicer()
        self._version = version("windowshop")

    def routes(self) -> list[Route]:
        return [*self._described(), Route("GET", "/openapi.json", self.description, {})]

    def refresh(self) -> None:
        """Take up new models. They load in turn, so that memory holds at most one more than are served."""
        for name, one in self._published.items():
            before = one.loaded and one.loaded.stamp  # not the model, which is to be freed
            one.refresh()
            if one.loaded and one.loaded.stamp != before:
                self._stocks[name].take_up(one.loaded)

    async def recommend(self, request: Request) -> Reply:
        """The items for a placement: by default, what this shopper is likeliest to want next."""
        query = await _parsed(SessionQuery, request)
        model = self._model_for(request, query, [query])
        placement = query.placement or "next"
        found = self._stocked(model).recommend(
            query.items,
            query.k,
            user=query.user,
            placement=placement,
            filters=query.filters,
            rules=query.rules,
            explain=query.explain,
        )
        return _json(vars(model.source) | self._given(request, 0, model, placement, query, found))

    async def recommend_batch(self, request: Request) -> Reply:
        """The same for many sessions, all answered by one version of the model."""
        query = await _parsed(BatchQuery, request)
        model = self._model_for(request, query, query.sessions)
        sessions = [b""] * len(query.sessions)

        def keep(place: int, found: Recommendations) -> None:
            session = query.sessions[place]
            given = self._given(request, place, model, session.placement or query.placement, session, found)
            sessions[place] = _json(given).body  # all at once, a large answer would hold up the other requests

        if not await self._slicer.run(batches.answer(lambda: self._stocked(model), query, keep), request.receive()):
            raise RefusalError(408, "The client has left.")
        return Reply(b'%b,"sessions":[%b]}' % (to_json(model.source)[:-1], b",".join(sessions)))

    async def rerank(self, request: Request) -> Reply:
        """A page of items in the best order for this shopper. None is dropped."""
        query = await _parsed(RerankQuery, request)
        model = self._model_for(request, query, [query])
        saved = self._stocked(model)
        found = saved.rerank(query.page, query.items, user=query.user, rules=query.rules, explain=query.explain)
        return _json(vars(model.source) | self._given(request, 0, model, "rerank", query, found))

    async def mark_stock(self, request: Request) -> Reply:
        """Mark products as sold out or as back in stock. Every answer after this one follows the marks."""
        self._key.require(request, "Marking stock")
        query = await _parsed(StockQuery, request)
        model = self._model(query)
        in_stock = dict.fromkeys(query.sold_out, False) | dict.fromkeys(query.in_stock, True)
        seconds = 3600 * (query.hours or math.inf)
        try:
            await asyncio.to_thread(self._stocks[model.source.dataset].mark, model, in_stock, seconds)
        except (DataError, OSError) as error:
            raise self._stock_fault(error) from error
        unknown = [item for item in in_stock if item not in model.saved.listing.rows]
        return _json(StockAnswer(**vars(model.source), unknown=unknown))

    async def list_stock(self, request: Request) -> Reply:
        """The marks that are in force."""
        self._key.require(request, "Reading the stock marks")
        datasets = {}
        for name, one in self._published.items():
            if model := one.loaded:
                try:
                    sold_out, in_stock = await asyncio.to_thread(self._stocks[name].listed, model)
                except (DataError, OSError) as error:
                    raise self._stock_fault(error) from error
                datasets[name] = Marks(sold_out=sold_out, in_stock=in_stock)
        return _json(StockListing(datasets=datasets))

    async def health(self, request: Request) -> Reply:
        """Whether there is a model to answer from."""
        waiting = [name for name, one in self._published.items() if one.loaded is None]
        ready = len(waiting) < len(self._published)
        return _json(Health(status="ok" if ready else "waiting", waiting=waiting), 200 if ready else 503)

    async def versions(self, request: Request) -> Reply:
        """The model that each data set is served from, and why a newer one was not taken up."""
        datasets = {name: one.status() for name, one in self._published.items()}
        return _json(Versions(windowshop=self._version, datasets=datasets))

    async def metrics(self, request: Request) -> Reply:
        """Counts and timings of all workers together, for Prometheus."""
        models = [model for one in self._published.values() if (model := one.loaded)]
        info: list[Sample] = [(vars(model.source), 1) for model in models]
        errors: list[Sample] = [({"dataset": name}, bool(one.error)) for name, one in self._published.items()]
        lines = [
            *self._metrics.lines(),
            *family("model_info", "gauge", "The model that is served.", info),
            *family("model_error", "gauge", "1 if the published model is not the one that is served.", errors),
        ]
        return Reply("".join(lines).encode())

    async def description(self, request: Request) -> Reply:
        return await asyncio.to_thread(lambda: self._description)

    @cached_property
    def _description(self) -> Reply:
        return _json(describe(self._described(), "Windowshop", self._version))

    def _described(self) -> list[Route]:
        def post(path: str, endpoint: Endpoint, query: type[BaseModel], answer: type[BaseModel]) -> Route:
            return Route("POST", path, endpoint, {200: (answer, "The answer."), **_FAULTS}, query)

        health: Answers = {200: (Health, "A data set has a model."), 503: (Health, "No data set has a model yet.")}
        return [
            post("/recommend", self.recommend, SessionQuery, SessionAnswer),
            post("/recommend/batch", self.recommend_batch, BatchQuery, BatchAnswer),
            post("/rerank", self.rerank, RerankQuery, RerankAnswer),
            post("/stock", self.mark_stock, StockQuery, StockAnswer)._replace(always_keyed=True),
            Route(
                "GET", "/stock", self.list_stock, {200: (StockListing, "The marks."), **_KEY_FAULTS}, always_keyed=True
            ),
            Route("GET", "/health", self.health, health),
            Route("GET", "/version", self.versions, {200: (Versions, "The versions.")}),
            Route("GET", "/metrics", self.metrics, {200: (None, "The metrics.")}, media_type=MEDIA_TYPE),
        ]

    def _model_for(self, request: Request, query: DatasetQuery, shoppers: Iterable[Shopper]) -> Loaded:
        if any(shopper.user is not None for shopper in shoppers):
            self._key.require(request, "A request that names a customer")
        return self._model(query)

    def _model(self, query: DatasetQuery) -> Loaded:
        published = self._published
        if query.dataset is None and len(published) > 1:
            raise RefusalError(422, f"Choose a data set with `dataset`: {', '.join(published)}.")
        if (one := published.get(next(iter(published)) if query.dataset is None else query.dataset)) is None:
            raise RefusalError(404, f"That data set is not served. These are: {', '.join(published)}.")
        if (loaded := one.loaded) is None:
            raise RefusalError(503, str(one.error), (b"retry-after", b"5"))
        return loaded

    def _stocked(self, model: Loaded) -> SavedModel:
        self._stocks[model.source.dataset].apply(model)
        return model.saved

    def _given(
        self, request: Request, place: int, model: Loaded, scope: Scope, shopper: Shopper, found: Recommendations
    ) -> dict[str, Any]:
        """Record an answer, and return its fields."""
        self._metrics.count_answer(model.source.dataset, scope, len(found), len(found.unknown))
        if self._shown:
            self._shown.add(request.id, place, model.source, scope, shopper.user is not None, found)
        return {"items": found, **vars(found)}

    def _stock_fault(self, error: Exception) -> RefusalError:
        cause = str(error).replace(str(self._project), ".")
        return RefusalError(503, f"The service must be able to read and write its folder {FOLDER}: {cause}")


async def _parsed(kind: type[AnyQuery], request: Request) -> AnyQuery:
    try:
        if len(request.body) > LARGE_BODY_BYTES:
            return await asyncio.to_thread(kind.model_validate_json, request.body, strict=True)
        return kind.model_validate_json(request.body, strict=True)
    except ValidationError as error:
        raise RefusalError(422, first_fault(error)) from None


def _json(content: object, status: int = 200) -> Reply:
    return Reply(to_json(content, inf_nan_mode="null"), status)
