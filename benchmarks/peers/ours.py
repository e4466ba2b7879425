"""Windowshop's side, with default settings unless others are named."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from peers.inputs import dataset
from peers.timing import Meter, rate
from windowshop.models.recommenders import create
from windowshop.models.settings import SETTINGS
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features import photos, vectors
from windowshop.pipelines.steps.models.trials import read_split
from windowshop.pipelines.steps.tables import read_by_item
from windowshop.storage.images.crawl import crawl as crawl_into
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.store import ImageStore
from windowshop.storage.store.disk import write_table


def training(
    data: str, project: str, name: str, model: str, settings: dict[str, Any], seconds: float
) -> dict[str, Any]:
    from windowshop.models.training.trainer import Trainer

    split = read_split(dataset(data, project, name))
    chosen = SETTINGS[model].model_validate(settings)
    size = len(split.catalogue)
    meter = Meter(seconds)
    network = create(chosen, split.catalogue, repeats=split.repeats).build(split.train.counts(size) > 0)
    network.observe(split.train)
    trainer = Trainer(network, chosen, split.train, size, split.repeats, seed=0)
    # The last of a packed step's parts has an entry for each example.
    trainer.batches.epoch = partial(meter.feed, trainer.batches.epoch, lambda packed: packed.sizes[-1])
    trainer.run(1, None)
    return meter.result() | {"batch_size": trainer.batches.batch_size}


def curve(data: str, project: str, name: str, model: str) -> list[dict[str, float]]:
    """Of an ordinary fit. Its seconds include the scoring after each epoch."""
    split = read_split(dataset(data, project, name))
    recommender = create(SETTINGS[model](), split.catalogue, repeats=split.repeats)
    return recommender.fit(split.train, split.validation).curve


def texts(data: str, encoder: str, warm_up: list[str], inputs: list[str], out: str) -> dict[str, Any]:
    found = dataset(data, Path.cwd(), "hm", {"text": encoder})
    return _embed(found, "text", [vectors.text_vectors], warm_up, inputs, out)


def photo_files(data: str, encoder: str, warm_up: list[str], inputs: list[str], out: str) -> dict[str, Any]:
    """Includes checking each file and copying it into the store."""
    found = dataset(data, Path.cwd(), "hm", {"image": encoder})
    result = _embed(found, "image", [photos.crawl_photos, vectors.image_vectors], warm_up, inputs, out)
    labels = read_by_item(found, "image_vectors", "labels")["labels"].to_pylist()
    return result | {"labels": [names[0] for names in labels]}


def _embed(
    found: Dataset,
    column: str,
    steps: list[Callable[[Dataset], object]],
    warm_up: list[str],
    inputs: list[str],
    out: str,
) -> dict[str, Any]:
    """The pipeline's steps on a catalogue of `inputs`, after one of `warm_up` has had the encoder loaded."""
    for cells in warm_up, inputs:
        write_table(
            pa.table({"item_id": list(map(str, range(len(cells)))), column: cells}), found.layout.table("items")
        )
        started = time.perf_counter()
        for step in steps:
            step(found)
    seconds = time.perf_counter() - started
    np.save(out, vectors.read_vectors(found, f"{column}_vectors").values)
    return rate(len(inputs), seconds)


def crawl(warm_up: list[str], urls: list[str]) -> dict[str, Any]:
    store = ImageStore(Path("images"))
    settings = CrawlSettings(allow_hosts=("127.0.0.1",))
    crawl_into(warm_up, store=store, image_folder=None, settings=settings)
    started = time.perf_counter()
    crawled = crawl_into(urls, store=store, image_folder=None, settings=settings)
    seconds = time.perf_counter() - started
    size = store.open(crawled.table["content_hash"][0].as_py()).size
    return rate(crawled.computed, seconds) | {"requests_in_flight": settings.per_host, "size": size}
