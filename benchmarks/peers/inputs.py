"""The data of the comparisons, read by the product's own steps."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from windowshop.models.data.sessions import Prefixes
from windowshop.pipelines.config.dataset import Dataset, parse_config
from windowshop.pipelines.steps.features import photos, vectors
from windowshop.pipelines.steps.features.item_features import build_item_features
from windowshop.pipelines.steps.ingest import ingest, split_sessions
from windowshop.pipelines.steps.models.trials import read_split

FILES = {
    "diginetica": ("all_train_seq.txt", "test.txt"),
    "cellphones": ("train.txt", "test.txt"),
    "hm": ("articles.parquet", "purchases.parquet", "images"),
}
ORIGINS = {
    "diginetica": "the standard session split of the CIKM Cup 2016 data",
    "cellphones": "the MMSBR paper's split of Amazon's Cell Phones reviews",
    "hm": "H&M's Kaggle data of 2022, its tables as Parquet, and photos as images/078/0786022008.jpg",
}
HM = {
    "events": {"path": "purchases.parquet", "user": "customer_id", "item": "article_id", "time": "t_dat"},
    "items": {
        "path": "articles.parquet",
        "item": "article_id",
        "text": ["prod_name", "colour_group_name", "detail_desc"],
        "image": "images/{article_id:.3}/{article_id}.jpg",
    },
}


def require(data: str, names: set[str]) -> Path:
    absent = [name for name in sorted(names) if not (data and all(Path(data, name, f).exists() for f in FILES[name]))]
    if absent:
        needs = "".join(f"\n  {name}/ with {', '.join(FILES[name])}: {ORIGINS[name]}" for name in absent)
        lack = f"{data} lacks" if data else "Name a folder, with DATA=folder for make or --data, that holds"
        sys.exit(f"The benchmark needs public data, which it does not download. {lack}:{needs}")
    return Path(data).absolute()


def dataset(data: Path | str, project: Path | str, name: str, encoders: dict[str, str] | None = None) -> Dataset:
    """With its store in `project`, and no encoders but those named."""
    folder = Path(data, name)
    source: dict[str, Any] = {"source": "prepared", "path": str(folder)}
    if name == "hm":
        files = {key: table | {"path": str(folder / table["path"])} for key, table in HM.items()}
        files["items"]["image"] = str(folder / HM["items"]["image"])
        source = {"source": "files", "session": "day", **files}
    table = source | {"features": {"preset": "none", **(encoders or {})}}
    return parse_config({"datasets": {name: table}}, Path(project))[name]


def prepared(data: Path, project: Path, name: str) -> Dataset:
    """With the tables that training needs. Those of an earlier run are kept while they hold."""
    found = dataset(data, project, name)
    for step in (
        *(ingest, split_sessions, photos.crawl_photos, photos.generate_pseudo_images),
        *(vectors.text_vectors, vectors.image_vectors, vectors.pseudo_text_vectors, vectors.pseudo_image_vectors),
        build_item_features,
    ):
        step(found)
    return found


def exported(found: Dataset, examples: int | None = None) -> dict[str, Any]:
    """For the peers: the catalogue's size, the training sessions, and the validation examples with their targets.

    With `examples`, only enough randomly drawn sessions to give that many, and no validation.
    """
    split = read_split(found)
    rows = np.random.default_rng(0).permutation(len(split.train))
    if examples:
        rows = rows[: np.searchsorted(np.cumsum(split.train.lengths[rows] - 1), examples) + 1]
    offsets = split.train.offsets
    asked = split.validation.examples()
    return {
        "items": len(split.catalogue),
        "train": _lists(Prefixes(split.train.items, offsets[rows], offsets[rows + 1])),
        "validation": [] if examples else _lists(Prefixes(asked.items, asked.starts, asked.ends + 1)),
    }


def _lists(prefixes: Prefixes) -> list[list[int]]:
    return [prefixes.items[start:end].tolist() for start, end in zip(prefixes.starts, prefixes.ends, strict=True)]
