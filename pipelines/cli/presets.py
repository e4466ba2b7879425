"""Which encoders `init` writes, going by the catalogue's size and language and by this machine's speed."""

import time
from typing import Any

from windowshop.pipelines.config.features import PRESETS
from windowshop.storage.autoconfig.contents import Contents
from windowshop.storage.tables.values.text import plain_text

MULTILINGUAL_TEXT = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MULTILINGUAL_TOWERS = "google/siglip2-base-patch16-224"  # as fast as the first SigLIP, which was trained on English
REASONABLE_HOURS = 3  # for the first run's vectors
# What SigLIP takes for one input, in the operations that a bare matrix product does in the same time.
PHOTO_OPERATIONS = 55e9
TEXT_OPERATIONS = 16e9
FASTEST_PHOTO_SECONDS = 0.002  # it must still be decoded and scaled
TEXTS_PER_GUESS = 25  # one title is too short to tell its language
GUESSES = 40
FOREIGN_SHARE = 0.25


def for_public_data() -> tuple[str, str]:
    """The preset, and the comment on it. The size is unknown until the data has been fetched."""
    from windowshop.models.device import best_device

    if best_device().type == "cuda":
        return "paper", (
            "A GPU was found, so: BERT, GoogLeNet and Stable Diffusion. The licence of sd-turbo restricts commercial "
            'use; "light" and "joint" need no diffusion model.'
        )
    return "light", 'No GPU was found, so: MiniLM and ResNet-18. "joint" sees more in photos, and takes longer.'


def for_shop(contents: Contents) -> tuple[str | dict[str, Any], str]:
    """The value of `features`, and the comment on it."""
    preset = "light"
    comment = 'No photos were found. Once there are some, "joint" sees more in them.'
    if photos := contents.photos(PRESETS["joint"]["photos"]):
        speed = _operations_per_second()
        seconds = photos * max(PHOTO_OPERATIONS / speed, FASTEST_PHOTO_SECONDS)
        seconds += len(contents.texts) * TEXT_OPERATIONS / speed
        cost = f"{'over' if contents.is_partial else 'about'} {_spelled(seconds)} here for up to {photos:,} photos"
        if seconds <= 3600 * REASONABLE_HOURS and not contents.is_partial:
            preset = "joint"
            comment = f'One space for photos and text. The first run takes {cost}; "light" is quicker, and sees less.'
        else:
            comment = f'"joint" sees more in photos, but its first run would take {cost}.'
    if _is_english(contents.texts):
        return preset, comment
    encoders = {"text": MULTILINGUAL_TEXT} | ({"image": MULTILINGUAL_TOWERS} if preset == "joint" else {})
    return {"preset": preset} | encoders, f"{comment} The texts are not all English, so the encoders are multilingual."


def _operations_per_second() -> float:
    """Of a product as large as the encoder's. Timing the encoder itself would first fetch 800 MB."""
    import torch

    from windowshop.models.device import encoder_device, fast_dtype

    device = encoder_device()
    rows = 16_384 if device.type == "cuda" else 784
    left, right = (torch.ones(size, 768, device=device, dtype=fast_dtype(device)) for size in (rows, 3072))
    times = []
    for _ in range(5):
        started = time.perf_counter()
        torch.nn.functional.linear(left, right)[0, 0].item()  # which waits for a GPU
        times.append(time.perf_counter() - started)
    return 2 * rows * right.numel() / min(times)


def _is_english(texts: list[str]) -> bool:
    if not texts:
        return True
    import py3langid

    starts = range(0, len(texts), max(TEXTS_PER_GUESS, len(texts) // GUESSES))
    samples = (
        "\n".join(plain_text(text[:2000]) for text in texts[start : start + TEXTS_PER_GUESS]) for start in starts
    )
    return sum(py3langid.classify(sample.lower())[0] != "en" for sample in samples) <= FOREIGN_SHARE * len(starts)


def _spelled(seconds: float) -> str:
    return f"{seconds / 3600:,.0f} hours" if seconds >= 2 * 3600 else f"{max(2, seconds / 60):.0f} minutes"
