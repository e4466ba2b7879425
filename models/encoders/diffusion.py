"""Text to pseudo-images, with Stable Diffusion."""

import hashlib
from collections.abc import Sequence

import diffusers
import torch
import transformers
from PIL.Image import Image

from windowshop.models.device import best_device, fast_dtype
from windowshop.models.encoders.weights import Weights
from windowshop.models.oom import Passes

IMAGES_PER_BATCH = {"cpu": 1, "cuda": 8}


class ImageGenerator:
    def __init__(self, weights: Weights, *, steps: int, guidance: float, size: int | None) -> None:
        for library in diffusers, transformers:
            library.logging.set_verbosity_error()
            library.logging.disable_progress_bar()
        self.weights = weights
        device = best_device()
        with weights.loading():
            pipeline = diffusers.DiffusionPipeline.from_pretrained(
                weights.location, revision=weights.revision, dtype=fast_dtype(device)
            )
            self.pipeline = pipeline.to(device)
        self.pipeline.set_progress_bar_config(disable=True)
        for part in self.pipeline.components.values():
            if isinstance(part, diffusers.ModelMixin):
                part.to(memory_format=torch.channels_last)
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


def _noise_generator(prompt: str) -> torch.Generator:
    """Seeded by the text and on the CPU, so an item's noise is the same in any batch and on any device."""
    return torch.Generator().manual_seed(int.from_bytes(hashlib.sha256(prompt.encode()).digest()[:7]))
