"""Brings a saved model of an older format up to date, in memory. Its files are never rewritten.

Format 1 is that of releases 0.1.0 to 0.3.0. Format 2 adds checksums, renames weights, drops MMSBR's `reuse_steps`,
and gives some baselines more settings.
"""

from typing import Any

import numpy as np

from windowshop.models.recommenders.base import Recommender, State
from windowshop.models.settings import ModelSettings, baselines

FORMAT_VERSION = 2

# The start of a key in format 1, and in format 2. The first match counts.
_BLEND_KEYS = {
    "encoder.network.content.kin": "retriever.network.content.neighbours",
    "encoder.network.content.kinship": "retriever.network.content.similarities",
    "encoder.network.content.lenders": "retriever.network.content.neighbour_pool",
    "encoder.network.content.trust": "retriever.network.content.gate",
    "encoder.network.new_bias": "retriever.network.cold_bias",
    "encoder.network.turn": "retriever.network.projection",
    "encoder.network.weigh": "retriever.network.attention",
    "encoder.network": "retriever.network",
    "encoder.seen": "retriever.seen",
    "encoder.vectors": "retriever.vectors",
    "counts.pairs": "cooccurrence.pairs",
    "counts.triples": "cooccurrence.triples",
    "counts.category_pairs": "cooccurrence.category_pairs",
    "counts.items": "cooccurrence.item_counts",
    "counts.neighbours": "cooccurrence.neighbours",
    "counts.strengths": "cooccurrence.neighbour_weights",
    "ranker.spread": "ranker.std",
    "ranker.read": "ranker.input",
    "ranker.mix": "ranker.hidden",
    "ranker.judge": "ranker.output",
    "usual_new": "trained_cold_count",
}
# Since format 2, blend's features begin with those of neighbourhoods, which an older ranker must ignore.
_ADDED_FEATURES = 3
_NEUTRAL_RANKER = {"ranker.input.weight": 0, "ranker.mean": 0, "ranker.std": 1}
_MMSBR_KEYS = {"network.taste": "network.session_attention"}
# By class name, since importing the classes would import torch for the models that do without it.
_RENAMED_KEYS = {"Blend": _BLEND_KEYS, "Mmsbr": _MMSBR_KEYS}

# Settings that hold all of these are MMSBR's or extend them. That is known without importing a plug-in.
_MMSBR_SETTINGS = {"reuse_steps", "pivots", "contrast_weight", "item_offsets"}

# What each network did before it had these settings.
_IMPLIED_SETTINGS: dict[type[ModelSettings], dict[str, Any]] = {
    baselines.NarmSettings: {"softmax": False, "output_dropout": 0},
    baselines.UnisrecSettings: {"activation": "relu"},
    baselines.CotrecSettings: {"normalise_layers": False},
    baselines.MsgifsrSettings: {"normalise_units": False, "level_means": False},
    baselines.MgsSettings: {"temperature": 0.2},
    baselines.CohhnSettings: {"price_hyperedges": True, "intra_dropout": 0, "inter_dropout": 0},
}


def has_checksums(description: dict[str, Any]) -> bool:
    return "checksum" in description or description["windowshop_format"] > 1


def migrate_description(description: dict[str, Any]) -> dict[str, Any]:
    """The content of `model.json` in the current format. Its record, of how the model was trained, stays as it is."""
    if description["windowshop_format"] == FORMAT_VERSION:
        return description
    settings = dict(description["settings"])
    if settings.keys() >= _MMSBR_SETTINGS:
        del settings["reuse_steps"]
    return description | {"windowshop_format": FORMAT_VERSION, "settings": settings}


def migrate_settings(settings: dict[str, Any], kind: type[ModelSettings]) -> dict[str, Any]:
    """With the settings that `kind` has gained since they were saved."""
    for base, implied in _IMPLIED_SETTINGS.items():
        if issubclass(kind, base):
            settings = implied | settings
    return settings


def migrate_weights(weights: State, saved_format: int, model_class: type[Recommender[Any]]) -> State:
    """The weights under their current keys. Of a plug-in's, only those of a built-in base class are renamed."""
    if saved_format == FORMAT_VERSION:
        return weights
    renames: dict[str, str] = {}
    for base in model_class.__mro__:
        if base.__module__.startswith("windowshop.models.recommenders."):
            renames |= _RENAMED_KEYS.get(base.__name__, {})
    weights = {_renamed(key, renames): array for key, array in weights.items()}
    if renames.keys() >= _BLEND_KEYS.keys():
        for key in weights.keys() & _NEUTRAL_RANKER.keys():
            padding = [(0, 0)] * (weights[key].ndim - 1) + [(_ADDED_FEATURES, 0)]
            weights[key] = np.pad(weights[key], padding, constant_values=_NEUTRAL_RANKER[key])
        if (projection := weights.get("retriever.network.content.projection")) is not None:
            # Zeros trust the text and the photo of every item alike.
            weights["retriever.network.content.modality_gate"] = np.zeros((len(projection) + 3, 2), np.float32)
    return weights


def _renamed(key: str, renames: dict[str, str]) -> str:
    for old, new in renames.items():
        if key == old or key.startswith(f"{old}."):
            return new + key.removeprefix(old)
    return key
