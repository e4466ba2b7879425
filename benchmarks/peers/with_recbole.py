"""RecBole's side: its own data loader, model and training loop, at the size of our model."""

from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from recbole.config import Config
from recbole.data import create_dataset
from recbole.data.dataloader import TrainDataLoader
from recbole.data.interaction import Interaction
from recbole.utils import get_model, get_trainer, init_seed

from peers.timing import Curve, Meter, best_of

BATCH_SIZES = 64, 128, 256, 1024


class Fit:
    def __init__(self, sessions: dict[str, Any], model: str, ours: dict[str, Any]) -> None:
        self.max_length = ours["max_length"]
        self._write(sessions)
        settings = {
            "data_path": ".",
            "benchmark_filename": ["train"],
            "USER_ID_FIELD": "session_id",
            "alias_of_item_id": ["item_id_list"],
            "load_col": None,
            "MAX_ITEM_LIST_LENGTH": self.max_length,
            "train_neg_sample_args": None,
            "use_gpu": False,
            "gpu_id": "",
        }
        name, size = _same_size(model, ours)
        self.config = Config(name, "sessions", config_dict=settings | size)
        init_seed(0, self.config["reproducibility"])
        [self.examples] = create_dataset(self.config).build()
        self.model = get_model(name)(self.config, self.examples)
        self.trainer = get_trainer(self.config["MODEL_TYPE"], name)(self.config, self.model)
        self.ids = self.examples.token2id("item_id", list(map(str, range(sessions["items"]))))

    def _write(self, sessions: dict[str, Any]) -> None:
        """Every prefix is an example, as in our trainer. The file of items makes the catalogue the same."""
        rows = ["session_id:token\titem_id_list:token_seq\titem_id:token"]
        for number, items in enumerate(sessions["train"]):
            for end in range(1, len(items)):
                rows.append(f"{number}\t{' '.join(map(str, items[:end][-self.max_length :]))}\t{items[end]}")
        Path("sessions").mkdir()
        Path("sessions/sessions.train.inter").write_text("\n".join(rows))
        Path("sessions/sessions.item").write_text("\n".join(["item_id:token", *map(str, range(sessions["items"]))]))

    def loader(self, batch_size: int) -> TrainDataLoader:
        self.config["train_batch_size"] = batch_size
        return TrainDataLoader(self.config, self.examples, None, shuffle=True)

    @torch.no_grad()
    def score(self, prefixes: list[list[int]]) -> np.ndarray:
        newest = [torch.tensor(self.ids[prefix[-self.max_length :]]) for prefix in prefixes]
        padded = torch.nn.utils.rnn.pad_sequence(newest, batch_first=True)
        batch = Interaction({"item_id_list": padded, "item_length": torch.tensor(list(map(len, newest)))})
        return self.model.eval().full_sort_predict(batch).numpy()[:, self.ids]


def _same_size(model: str, ours: dict[str, Any]) -> tuple[str, dict[str, int]]:
    d = ours["width"]
    if model == "srgnn":
        return "SRGNN", {"embedding_size": d, "step": ours["steps"]}
    if model == "narm":
        return "NARM", {"embedding_size": d, "hidden_size": d, "n_layers": 1}
    return "SASRec", {"hidden_size": d, "inner_size": d, "n_layers": ours["layers"], "n_heads": ours["heads"]}


def training(sessions: dict[str, Any], model: str, ours: dict[str, Any], seconds: float) -> dict[str, Any]:
    fit = Fit(sessions, model, ours)

    def measure(batch_size: int) -> dict[str, float]:
        meter = Meter(seconds)
        loader = fit.loader(batch_size)
        fit.trainer._train_epoch(meter.feed(lambda: loader, len), 0)
        return meter.result()

    return best_of("batch_size", BATCH_SIZES, measure) | {"items": fit.model.n_items - 1}


def curve(sessions: dict[str, Any], model: str, ours: dict[str, Any], batch_size: int, cap: float) -> dict[str, Any]:
    fit = Fit(sessions, model, ours)
    loader = fit.loader(batch_size)
    found = Curve(sessions["validation"], cap)
    while not (found.capped or found.converged):
        fit.trainer._train_epoch(takewhile(lambda _: not found.capped, loader), len(found.points))
        found.add(fit.score)
    return found.result()
