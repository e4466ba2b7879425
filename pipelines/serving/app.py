"""The endpoints."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import aclosing, asynccontextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response

from windowshop.models.saved_model import Recommendations
from windowshop.pipelines.config.project import allow_plugins
from windowshop.pipelines.serving.messages import (
    BatchAnswer,
    BatchQuery,
    Fault,
    Found,
    Health,
    Query,
    RerankAnswer,
    RerankQuery,
    SessionAnswer,
    SessionQuery,
    Versions,
)
from windowshop.pipelines.serving.micro_batches import MicroBatcher
from windowshop.pipelines.serving.published import Loaded, Published
from windowshop.pipelines.serving.reading import QueryRoute
from windowshop.storage.store.layout import Layout

POLL_SECONDS = 1.0
FAULTS = {
    404: "No such data set is served.",
    408: "The body came too slowly.",
    413: "The body is too large.",
    422: "The request is malformed or past a limit, or the model cannot answer a filter or a rule.",
    503: "The data set has no model yet.",
}

_json = partial(Response, media_type="application/json")


def create_app(project: Path, datasets: Collection[str]) -> FastAPI:
    allow_plugins(project)
    published = {name: Published(Layout(project, name)) for name in datasets}
    batcher = MicroBatcher()

    @asynccontextmanager
    async def following(app: FastAPI) -> AsyncIterator[None]:
        await _refresh(published.values())
        watcher = asyncio.create_task(_watch(published.values()))
        yield
        watcher.cancel()

    # FastAPI's pages for the description load their scripts from other hosts.
    app = FastAPI(title="Windowshop", version=version("windowshop"), lifespan=following, docs_url=None, redoc_url=None)

    async def recommend(query: SessionQuery, request: Request) -> Response:
        """The items for a placement: by default, what this shopper is likeliest to want next."""
        model = _model(published, query)
        found = await batcher.single(model, query)
        return _json(SessionAnswer(**vars(model.source), **_fields(found)).model_dump_json())

    async def recommend_batch(query: BatchQuery, request: Request) -> Response:
        """The same for many sessions, all answered by one version of the model."""
        model = _model(published, query)
        sessions = [""] * len(query.sessions)
        async with aclosing(batcher.batch(model, query)) as parts:
            async for part in parts:
                # Serialised a micro-batch at a time: all at once, a large answer would hold up the other requests.
                for place, found in part:
                    sessions[place] = Found(**_fields(found)).model_dump_json()
                if await request.is_disconnected():
                    return Response(status_code=408)
        return _json(f'{model.source.model_dump_json()[:-1]},"sessions":[{",".join(sessions)}]}}')

    async def rerank(query: RerankQuery, request: Request) -> Response:
        """A page of items in the best order for this shopper. None is dropped."""
        model = _model(published, query)
        found = batcher.rerank(model, query)
        return _json(RerankAnswer(**vars(model.source), **_fields(found)).model_dump_json())

    post = partial(
        app.router.add_api_route,
        methods=["POST"],
        responses={status: {"model": Fault, "description": text} for status, text in FAULTS.items()},
        route_class_override=QueryRoute,
    )
    post("/recommend", recommend, response_model=SessionAnswer)
    post("/recommend/batch", recommend_batch, response_model=BatchAnswer)
    post("/rerank", rerank, response_model=RerankAnswer)

    @app.get("/health", responses={503: {"model": Health, "description": "No data set has a model yet."}})
    async def health(response: Response) -> Health:
        """Whether there is a model to answer from."""
        waiting = [name for name, one in published.items() if one.loaded is None]
        ready = len(waiting) < len(published)
        response.status_code = 200 if ready else 503
        return Health(status="ok" if ready else "waiting", waiting=waiting)

    @app.get("/version")
    async def versions() -> Versions:
        """The model that each data set is served from, and why a newer one was not taken up."""
        return Versions(windowshop=app.version, datasets={name: one.status() for name, one in published.items()})

    return app


async def _refresh(published: Collection[Published]) -> None:
    for one in published:  # in turn, so that memory holds at most one model more than are served
        await asyncio.to_thread(one.refresh)


async def _watch(published: Collection[Published]) -> None:
    while True:
        await asyncio.sleep(POLL_SECONDS)
        await _refresh(published)


def _model(published: dict[str, Published], query: Query) -> Loaded:
    if query.dataset is None and len(published) > 1:
        raise HTTPException(422, f"Choose a data set with `dataset`: {', '.join(published)}.")
    if (one := published.get(next(iter(published)) if query.dataset is None else query.dataset)) is None:
        raise HTTPException(404, f"That data set is not served. These are: {', '.join(published)}.")
    if (loaded := one.loaded) is None:
        raise HTTPException(503, one.error, {"Retry-After": "5"})
    return loaded


def _fields(found: Recommendations) -> dict[str, Any]:
    return {"items": found, **vars(found)}
