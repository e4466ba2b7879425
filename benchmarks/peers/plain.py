"""The loops that one would write from the documentation of transformers and torchvision."""

import time
from typing import Any

import numpy as np
import torch
from PIL import Image

from peers.timing import best_of, rate

TEXTS_PER_BATCH = 100
PHOTOS_PER_BATCH = 2, 8, 32


@torch.inference_mode()
def texts(encoder: str, max_tokens: int, warm_up: list[str], inputs: list[str], out: str) -> dict[str, Any]:
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(encoder)
    model = AutoModel.from_pretrained(encoder, dtype=torch.float32)

    def encode(some: list[str]) -> torch.Tensor:
        batch = tokenizer(some, padding=True, truncation=True, max_length=max_tokens, return_tensors="pt")
        mask = batch["attention_mask"][..., None]
        return (model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)

    encode(warm_up)
    started = time.perf_counter()
    np.save(
        out, torch.cat([encode(inputs[at : at + TEXTS_PER_BATCH]) for at in range(0, len(inputs), TEXTS_PER_BATCH)])
    )
    return rate(len(inputs), time.perf_counter() - started) | {"batch_size": TEXTS_PER_BATCH}


@torch.inference_mode()
def photo_files(encoder: str, warm_up: list[str], inputs: list[str], out: str) -> dict[str, Any]:
    from torchvision.models import GoogLeNet_Weights, googlenet

    network = googlenet(aux_logits=True, transform_input=True, init_weights=False).eval()
    network.load_state_dict(torch.load(encoder, weights_only=True))
    network.aux1 = network.aux2 = None
    head = network.fc
    network.fc = torch.nn.Identity()
    prepare = GoogLeNet_Weights.IMAGENET1K_V1.transforms()
    names = GoogLeNet_Weights.IMAGENET1K_V1.meta["categories"]

    def encode(files: list[str]) -> torch.Tensor:
        return network(torch.stack([prepare(Image.open(file).convert("RGB")) for file in files]))

    def measure(size: int) -> dict[str, Any]:
        started = time.perf_counter()
        vectors = torch.cat([encode(inputs[at : at + size]) for at in range(0, len(inputs), size)])
        labels = [names[index] for index in head(vectors).argmax(1)]
        np.save(out, vectors)
        return rate(len(inputs), time.perf_counter() - started) | {"labels": labels}

    encode(warm_up)
    return best_of("batch_size", PHOTOS_PER_BATCH, measure)
