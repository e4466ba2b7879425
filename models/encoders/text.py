"""Text to vectors, with BERT or any other encoder that transformers loads."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

from windowshop.models.data.sessions import Floats, Indices
from windowshop.models.device import encoder_device, fast_dtype
from windowshop.models.encoders.weights import Weights
from windowshop.models.oom import Passes, Result

TOKENS_PER_BATCH = {"cpu": 1024, "mps": 1024, "cuda": 32_768}
TEXTS_COUNTED_AT_ONCE = 4096
# cuDNN's backend is left out: it makes a plan for each shape, and nearly every batch has a shape of its own.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def load_tokenizer(weights: Weights) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(weights.location, revision=weights.revision)
    if len(tokenizer) <= len(tokenizer.all_special_tokens):  # transformers makes an empty one up
        raise ValueError("its tokenizer files are missing")
    return tokenizer


def require_whole(missing_keys: Iterable[str]) -> None:
    """transformers silently fills in what a folder lacks with random weights."""
    if absent := sorted(missing_keys):
        raise ValueError(f"its weights lack {absent[0]}")


class TextEncoder:
    """A text's vector is the mean of its tokens' last hidden states, or else the output of the model's `pooler`."""

    def __init__(self, weights: Weights, max_tokens: int, *, pooler: bool = False) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.device = encoder_device()
        self.pooler = pooler
        with weights.loading():
            self.tokenizer = load_tokenizer(weights)
            model, loading = transformers.AutoModel.from_pretrained(
                weights.location, revision=weights.revision, dtype=fast_dtype(self.device), output_loading_info=True
            )
            require_whole(key for key in loading["missing_keys"] if pooler or "pooler" not in key)
            if pooler and not getattr(model, "pooler", None):
                raise ValueError('it has no pooler, so it needs `pooling = "mean"`')
            self.model = model.to(self.device).eval()
        self.max_tokens = min(max_tokens, self.tokenizer.model_max_length)
        self.passes = Passes(f"The encoder '{weights.name}'", TOKENS_PER_BATCH[self.device.type])

    def batches(self, texts: Sequence[str]) -> list[Indices]:
        """The texts' rows, in groups that `encode` takes in one pass each."""
        slices = (texts[start : start + TEXTS_COUNTED_AT_ONCE] for start in range(0, len(texts), TEXTS_COUNTED_AT_ONCE))
        return self._by_length([len(ids) for some in slices for ids in self._tokens(some)], lambda rows: rows)

    def encode(self, texts: Sequence[str]) -> Floats:
        """The vectors (texts, width)."""
        tokens = self._tokens(texts)
        vectors = np.empty((len(texts), self.model.config.hidden_size), dtype=np.float32)

        def fill(rows: Indices) -> None:
            vectors[rows] = self._pass([tokens[row] for row in rows])

        self._by_length([len(ids) for ids in tokens], fill)
        return vectors

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        ids_only = {"return_attention_mask": False, "return_token_type_ids": False}
        return list(self.tokenizer(list(texts), truncation=True, max_length=self.max_tokens, **ids_only)["input_ids"])

    def _by_length(self, lengths: list[int], compute: Callable[[Indices], Result]) -> list[Result]:
        """Longest first, so that a batch holds texts of one length and little padding."""
        order = np.argsort(-np.array(lengths), kind="stable")
        return list(self.passes.over(len(order), lambda part: compute(order[part]), lambda at: lengths[order[at]]))

    @torch.inference_mode()
    def _pass(self, tokens: list[list[int]]) -> Floats:
        # The tokenizer's own padding takes longer than a GPU needs for the pass.
        lengths = np.array([len(ids) for ids in tokens])
        filled = np.arange(lengths.max()) < lengths[:, None]  # (texts, tokens)
        padded = np.full(filled.shape, self.tokenizer.pad_token_id or 0)
        padded[filled] = list(chain.from_iterable(tokens))
        ids = torch.as_tensor(padded, dtype=torch.int64, device=self.device)
        mask = torch.as_tensor(filled, dtype=torch.int64, device=self.device)
        with sdpa_kernel(ATTENTION):
            output = self.model(input_ids=ids, attention_mask=mask)
        states = output.last_hidden_state.float()  # (texts, tokens, width)
        pooled = output.pooler_output if self.pooler else (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        vectors: Floats = pooled.float().cpu().numpy()
        return vectors
