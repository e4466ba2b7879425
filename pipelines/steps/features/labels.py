"""The `joint` preset's labels: each photo's, from the shop's categories and attributes."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models.data.catalogue import Vectors
from windowshop.models.encoders.labels import Vocabulary, label
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import CACHED_LABELS
from windowshop.pipelines.steps.features.caching import LABEL_NAMES, reference_nothing
from windowshop.pipelines.steps.features.tower import TowerTexts
from windowshop.pipelines.steps.graph import LABELS
from windowshop.pipelines.steps.metadata import LabelsMetadata
from windowshop.pipelines.steps.tables import read_by_item, read_for_items, read_items, write_by_item
from windowshop.storage.store.disk import file_digest

MOST_LABELS = 1000  # the commonest
WIDEST_LABEL = 0.5  # an attribute's value that more of the range has, such as "new", says nothing of a product

Label = tuple[str, str]  # an attribute's name, or the empty text for a category, and the value


def label_photos(data: Dataset) -> None:
    if not data.features.is_joint:
        reference_nothing(data, LABEL_NAMES)
        return
    listing = data.layout.table("listing")
    LABELS.run(data, lambda: _label(data), given=listing.exists() and file_digest(listing))


def model_categories(data: Dataset) -> pa.ChunkedArray:
    """The shop's or, where it names none, the one that the photo shows. Filters and rules know only the shop's."""
    own = read_items(data, "category")["category"]
    return pc.coalesce(own, read_by_item(data, LABELS.name, "category")["category"]) if data.features.is_joint else own


def _label(data: Dataset) -> LabelsMetadata:
    items = read_items(data, "category", "known")
    known = items["known"].to_numpy()
    photos = read_by_item(data, "image_vectors", "vector")["vector"]
    carried = _carried(data, items["category"])
    counts = Counter(one for row in np.flatnonzero(known).tolist() for one in carried[row])
    widest = WIDEST_LABEL * known.sum()
    words = [one for one, count in counts.most_common() if count <= widest or not one[0]][:MOST_LABELS]
    labels: list[list[str] | None] = [None] * len(items)
    categories: list[str | None] = [None] * len(items)
    if words and photos.null_count < len(photos):
        names = [value if facet else value.rpartition(">")[2].strip() or value for facet, value in words]
        numbers = {one: number for number, one in enumerate(words)}
        pairs = np.array([(row, numbers[one]) for row, own in enumerate(carried) for one in own if one in numbers])
        facets = np.unique(["", *(facet for facet, _ in words)], return_inverse=True)[1][1:]
        vocabulary = Vocabulary(TowerTexts(data, LABEL_NAMES, names).read(), facets, *pairs.T)
        found = label(Vectors.from_arrow(photos), known, vocabulary, CACHED_LABELS)
        labels = [list(dict.fromkeys(names[one] for one in row if one >= 0)) or None for row in found.best.tolist()]
        categories = [words[one][1] if one >= 0 else None for one in found.categories.tolist()]
    named = pc.if_else(items["category"].is_null(), pa.array(categories, pa.string()), None)
    write_by_item(data, LABELS.name, {"labels": pa.array(labels, pa.list_(pa.string())), "category": named})
    return LabelsMetadata(named_categories=len(named) - named.null_count)


def _carried(data: Dataset, categories: pa.ChunkedArray) -> list[list[Label]]:
    carried: list[list[Label]] = [[("", category)] if category else [] for category in categories.to_pylist()]
    for own, attributes in zip(carried, read_for_items(data, "listing", "attributes"), strict=True):
        own += [(one["name"], one["value"]) for one in attributes or () if one["name"] and one["value"]]
    return carried
