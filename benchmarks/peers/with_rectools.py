"""RecTools' side: its SASRec, at the size of ours."""

import time
from typing import Any

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel

from peers.timing import CUTOFF, Curve, rate

WARM_UP = 5


def curve(sessions: dict[str, Any], model: str, ours: dict[str, Any], batch_size: int, cap: float) -> dict[str, Any]:
    found = Curve(sessions["validation"], cap)

    class Clock(Callback):
        def on_train_start(self, *_: Any) -> None:
            found.start()

        def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
            trainer.should_stop = found.capped

        def on_train_epoch_end(self, trainer: Trainer, *_: Any) -> None:
            found.add(lambda prefixes: _score(sasrec, prefixes, sessions["items"]))
            trainer.should_stop = found.capped or found.converged

    seed_everything(0)
    sasrec = _sasrec(ours, batch_size)
    sasrec._trainer.callbacks.append(Clock())
    sasrec.fit(_dataset(sessions["train"]))
    return found.result()


def requests(sessions: list[list[int]], ours: dict[str, Any], count: int) -> dict[str, Any]:
    """The median time of `recommend` for one new session, whose data set is made beforehand. One step is trained."""

    class OneStep(Callback):
        def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
            trainer.should_stop = True

    sasrec = _sasrec(ours, batch_size=16)
    sasrec._trainer.callbacks.append(OneStep())
    sasrec.fit(_dataset(sessions))
    seconds = []
    for session in sessions[: WARM_UP + count]:
        dataset = _dataset([session[:-1]])
        started = time.perf_counter()
        sasrec.recommend([0], dataset, k=CUTOFF, filter_viewed=False)
        seconds.append(time.perf_counter() - started)
    return rate(1, float(np.median(seconds[WARM_UP:]))) | {"items": len(sasrec.data_preparator.get_known_item_ids())}


def _sasrec(ours: dict[str, Any], batch_size: int) -> SASRecModel:
    return SASRecModel(
        n_factors=ours["width"],
        n_blocks=ours["layers"],
        n_heads=ours["heads"],
        session_max_len=ours["max_length"],
        batch_size=batch_size,
        get_trainer_func=_trainer,
    )


def _dataset(sessions: list[list[int]]) -> Dataset:
    rows = [(user, item, place, 1) for user, items in enumerate(sessions) for place, item in enumerate(items)]
    return Dataset.construct(pd.DataFrame(rows, columns=[Columns.User, Columns.Item, Columns.Datetime, Columns.Weight]))


def _trainer() -> Trainer:
    return Trainer(max_epochs=-1, barebones=True, accelerator="cpu")


@torch.no_grad()
def _score(sasrec: SASRecModel, prefixes: list[list[int]], size: int) -> np.ndarray:
    """As `recommend` does once a model is fitted: an item that training never met is neither read nor offered."""
    known = sasrec.data_preparator.item_id_map.to_internal.to_dict()
    ids = np.array([known.get(item, 0) for item in range(size)])  # 0 is the padding
    padded = np.zeros((len(prefixes), sasrec.session_max_len), dtype=np.int64)
    for row, prefix in zip(padded, prefixes, strict=True):
        newest = ids[prefix][ids[prefix] > 0][-len(row) :]
        row[len(row) - len(newest) :] = newest
    network = sasrec.torch_model.eval()
    items = network.item_model.get_all_embeddings()
    scores = network.encode_sessions({"x": torch.tensor(padded)}, items)[:, -1] @ items.T
    network.train()
    return np.where(ids > 0, scores.numpy()[:, ids], -np.inf)
