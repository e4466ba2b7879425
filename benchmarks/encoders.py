"""The encoders' speed on the best device, with random weights the size of the `paper` and `joint` presets'.

python benchmarks/encoders.py [--diffusion] [--siglip NAME --photos FOLDER]

It needs no network, unless --siglip names a model on the hub.
"""

import argparse
import io
import string
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image

from windowshop.models.data.catalogue import Vectors
from windowshop.models.device import encoder_device, fast_dtype
from windowshop.models.encoders.image import ImageEncoder
from windowshop.models.encoders.moments import unit_length
from windowshop.models.encoders.text import TextEncoder
from windowshop.models.encoders.weights import locate
from windowshop.pipelines.steps.features.vectors import picture_encoder
from windowshop.storage.images.store import ImageStore
from windowshop.storage.store.embedding_cache import EmbeddingCache, batched

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import standins

TEXTS_PER_CALL = {"cpu": 64, "mps": 64, "cuda": 8192}
TOKENS = 20, 70  # the shortest and the longest text; the stand-in's words are letters
PHOTO_SIZE = 336, 448  # as the image store keeps them
SIGLIP_BASE = {
    "tower": {"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12},
    "photo": {"image_size": 224, "patch_size": 16},
}
COMPARED_PHOTOS = {"cpu": 32, "mps": 32, "cuda": 2048}
PLAIN_BATCH = 8
STABLE_DIFFUSION_2 = {  # which sd-turbo is distilled from
    "text": {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 23, "num_attention_heads": 16},
    "unet": {
        "sample_size": 64,
        "block_out_channels": (320, 640, 1280, 1280),
        "attention_head_dim": (5, 10, 20, 20),
        "cross_attention_dim": 1024,
        "use_linear_projection": True,
    },
    "vae": {"block_out_channels": (128, 256, 512, 512), "layers_per_block": 2},
}


def per_second(encode: Callable[[], object], count: int, seconds: float) -> float:
    encode()
    started = time.perf_counter()
    calls = 0
    while time.perf_counter() - started < seconds:
        encode()
        calls += 1
    return calls * count / (time.perf_counter() - started)


def texts_per_second(folder: Path, seconds: float) -> float:
    standins.save_bert(folder / "bert", width=768, layers=12, heads=12, inner=3072)
    encoder = TextEncoder(locate("bert", folder, identify=str), 128)
    random = np.random.default_rng(0)
    lengths = random.integers(*TOKENS, TEXTS_PER_CALL[encoder.device.type], endpoint=True)
    texts = [" ".join(random.choice(list(string.ascii_lowercase), length - 2)) for length in lengths]
    return per_second(lambda: encoder.encode(texts), len(texts), seconds)


def photos_per_second(folder: Path, seconds: float) -> float:
    standins.save_googlenet(folder / "googlenet")
    encoder = ImageEncoder(locate("googlenet", folder, identify=str))
    standins.photo(0, PHOTO_SIZE).save(jpeg := io.BytesIO(), "JPEG", quality=92)
    photos = [lambda: Image.open(io.BytesIO(jpeg.getvalue())).convert("RGB")] * encoder.batch_size
    return per_second(lambda: encoder.encode(photos, 2), len(photos), seconds)


def siglip_against_plain(folder: Path, name: str | None, photos: Path | None, clock: Callable[[], float]) -> str:
    """Stored photos to cached vectors, against the float32 loop of transformers' documentation."""
    if not name:
        standins.save_towers(folder / "siglip", **SIGLIP_BASE)
    weights = locate(name or str(folder / "siglip"), Path(), identify=str)
    device = encoder_device()
    count = COMPARED_PHOTOS[device.type]
    if not photos:
        (photos := folder / "photos").mkdir()
        for seed in range(count):
            standins.photo(seed, PHOTO_SIZE).save(photos / f"{seed}.jpg", quality=92)
    store = ImageStore(folder / "images")
    keys = list(dict.fromkeys(store.put(file.read_bytes()) for file in sorted(photos.rglob("*.jpg"))[:count]))

    encode, batch_size = picture_encoder(weights, True, store)
    encode(keys[:batch_size])
    cache = EmbeddingCache(folder / "vectors")
    started = clock()
    cache.fill(batched(keys, batch_size), encode, "SigLIP")
    ours = len(keys) / (clock() - started)

    processor = transformers.AutoImageProcessor.from_pretrained(weights.location)
    model = transformers.AutoModel.from_pretrained(weights.location, dtype=torch.float32).to(device)

    @torch.inference_mode()
    def loop(batch: Sequence[str]) -> np.ndarray:
        inputs = processor(list(map(store.open, batch)), return_tensors="pt").to(device)
        return model.get_image_features(**inputs).pooler_output.cpu().numpy()

    loop(keys[:PLAIN_BATCH])
    started = clock()
    expected = np.concatenate(list(map(loop, batched(keys, PLAIN_BATCH))))
    plain = len(keys) / (clock() - started)
    cosine = (unit_length(Vectors.from_arrow(cache.read(keys)["vector"]).values) * unit_length(expected)).sum(1).min()
    return f"{ours:,.1f} photos/s, {ours / plain:.2f} times a plain loop's {plain:,.1f}; lowest cosine {cosine:.5f}"


def pseudo_images_per_second(folder: Path, seconds: float) -> float:
    from windowshop.models.encoders.diffusion import ImageGenerator

    standins.save_stable_diffusion(folder / "generator", sizes=STABLE_DIFFUSION_2)
    generator = ImageGenerator(locate("generator", folder, identify=str), steps=1, guidance=0, size=512)
    return per_second(lambda: generator.generate(["a red boot"] * generator.batch_size), generator.batch_size, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=2, help="for each encoder, after a warm-up")
    parser.add_argument("--diffusion", action="store_true", help="Stable Diffusion too, which needs 5 GB of disk")
    parser.add_argument("--siglip", help="an image-text model, in place of random weights")
    parser.add_argument("--photos", type=Path, help="a folder of JPEGs for it, in place of random ones")
    parser.add_argument("--cpu-time", action="store_true", help="time it by CPU time, as on a busy machine")
    options = parser.parse_args()
    device = encoder_device()
    seconds = options.seconds
    name = torch.cuda.get_device_name() if device.type == "cuda" else device.type.upper()
    print(f"{name}, {fast_dtype(device)}, {torch.get_num_threads()} threads, torch {torch.__version__}, random weights")
    with tempfile.TemporaryDirectory() as folder:
        rate = texts_per_second(Path(folder), seconds)
        print(f"BERT-base, {TOKENS[0]} to {TOKENS[1]} tokens: {rate:,.1f} texts/s", flush=True)
        rate = photos_per_second(Path(folder), seconds)
        print(f"GoogLeNet, from JPEGs of {PHOTO_SIZE[0]} x {PHOTO_SIZE[1]}: {rate:,.1f} photos/s", flush=True)
        clock = time.process_time if options.cpu_time else time.perf_counter
        print(f"SigLIP: {siglip_against_plain(Path(folder), options.siglip, options.photos, clock)}", flush=True)
        if options.diffusion:
            rate = pseudo_images_per_second(Path(folder), seconds)
            print(f"Stable Diffusion 2, one step at 512 x 512: {1 / rate:,.3f} s a picture")


if __name__ == "__main__":
    main()
