"""The vectors by which items are found and compared. A saved model holds them, so that loading computes nothing."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.evaluation.topk import commonest_first
from windowshop.models.recommenders.base import State
from windowshop.models.recommenders.blend.counts import part, prefixed
from windowshop.models.recommenders.blend.kernels import Array, frozen
from windowshop.models.recommenders.blend.retrieval.index import ItemIndex

SPACES = "text", "image"


@dataclass(frozen=True)
class ItemVectors:
    embeddings: Array  # (N, D + 1): the retriever's unit embedding, and then a bias
    content: Array  # (N, widths): a unit vector for each of SPACES, or zeros for an item that lacks it
    bounds: Array  # space `i` is the columns `bounds[i]:bounds[i + 1]`
    cold: Array  # without content, a cold item gets neither a boost nor a penalty, and does not count
    index: ItemIndex

    @classmethod
    def of(cls, embeddings: Array, catalogue: Catalogue, occurrences: Array) -> Self:
        widths = [catalogue.vectors[name].values.shape[1] if name in catalogue.vectors else 0 for name in SPACES]
        bounds = np.cumsum([0, *widths])
        content = np.empty((len(catalogue), bounds[-1]), dtype=np.float32)
        for name, start, end in zip(SPACES, bounds, bounds[1:], strict=False):
            if start < end:
                values = catalogue.vectors[name].values
                np.divide(values, np.sqrt(np.vecdot(values, values)).clip(1e-12)[:, None], out=content[:, start:end])
        cold = (occurrences == 0) & content.any(1)

        def searched(items: Array) -> Array:
            own = embeddings[items]
            return np.hstack([own[:, :-1], content[items], own[:, -1:], cold[items, None]], dtype=np.float32)

        index = ItemIndex.of(searched, commonest_first(occurrences), embeddings.shape[1] - 1)
        return cls.restore(
            embeddings, {"content": content, "bounds": bounds, "cold": cold} | prefixed("index", index.state)
        )

    def state(self) -> State:
        """All but the embeddings, which are the retriever's."""
        return {"content": self.content, "bounds": self.bounds, "cold": self.cold} | prefixed("index", self.index.state)

    @classmethod
    def restore(cls, embeddings: Array, state: State) -> Self:
        arrays = frozen(state["content"]), frozen(state["bounds"], np.int64), frozen(state["cold"], bool)
        return cls(frozen(embeddings), *arrays, ItemIndex(part("index", state)))

    @property
    def spaces(self) -> dict[str, Array]:
        """The content of those that the catalogue has."""
        ranges = zip(SPACES, self.bounds, self.bounds[1:], strict=False)
        return {name: self.content[:, start:end] for name, start, end in ranges if start < end}
