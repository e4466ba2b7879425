"""Text to pseudo-images, with Stable Diffusion."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import diffusers
import torch
import transformers
from PIL.Image import Image

from windowshop.models.device import encoder_device, fast_dtype
from windowshop.models.encoders.weights import Weights
from windowshop.models.oom import Passes

IMAGES_PER_BATCH = {"cpu": 1, "mps": 1, "cuda": 8}


class ImageGenerator:
    def __init__(self, weights: Weights, *, steps: int, guidance: float, size: int | None) -> None:
        for library in diffusers, transformers:
            library.logging.set_verbosity_error()
            library.logging.disable_progress_bar()
        self.weights = weights
        device = encoder_device()
        with weights.loading():
            self.pipeline = _pipeline(weights, fast_dtype(device)).to(device)
            for part in self.pipeline.components.values():
                if isinstance(part, diffusers.ModelMixin):
                    _put_channels_last(part)
        self.pipeline.set_progress_bar_config(disable=True)
        self.batch_size = IMAGES_PER_BATCH[device.type]
        self.passes = Passes(f"The encoder '{weights.name}'", self.batch_size)
        self.options = {"num_inference_steps": steps, "guidance_scale": guidance, "height": size, "width": size}

    def generate(self, prompts: Sequence[str]) -> list[Image | None]:
        """An image for each prompt, cut at the tokenizer's limit; None where the safety checker blacked it out."""
        batches = self.passes.over(len(prompts), lambda part: self._pass(list(prompts[part])))
        return [image if image.getbbox() else None for batch in batches for image in batch]

    @torch.inference_mode()
    def _pass(self, prompts: list[str]) -> list[Image]:
        noise = list(map(_noise_generator, prompts))
        # (images, height, width, 3)
        pixels = self.pipeline(prompts, generator=noise, output_type="np", **self.options).images
        self.weights.require_finite(pixels)  # NaN would turn into black, which looks like a blocked image
        return list(self.pipeline.numpy_to_pil(pixels))


def _pipeline(weights: Weights, dtype: torch.dtype) -> Any:
    """From the model's half-precision files where it has them, since they are half the download."""
    load = partial(
        diffusers.DiffusionPipeline.from_pretrained, weights.location, revision=weights.revision, dtype=dtype
    )
    try:
        return load(variant="fp16")
    except ValueError as error:
        if "variant=fp16" not in str(error):
            raise
    return load()


def _put_channels_last(network: torch.nn.Module) -> None:
    """Layer by layer, since the whole network would refuse if it had a 3-D convolution."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.to(memory_format=torch.channels_last)


def _noise_generator(prompt: str) -> torch.Generator:
    """Seeded by the text and on the CPU, so an item's noise is the same in any batch and on any device."""
    return torch.Generator().manual_seed(int.from_bytes(hashlib.sha256(prompt.encode()).digest()[:7]))
