import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from windowshop.storage.errors import DataError
from windowshop.storage.images.outcome import PhotoError
from windowshop.storage.images.store import ImageStore

RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)


def saved(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def palette_image():
    image = Image.new("P", (16, 16), 1)
    image.putpalette([*RED, *BLUE])
    return image


def png_claiming(width, height):
    data = saved(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def first_half(data):
    return data[: len(data) // 2]


COLOURS = {
    "clear": (saved(Image.new("RGBA", (16, 16), (0, 0, 0, 0)), "PNG"), WHITE),
    "half clear": (saved(Image.new("RGBA", (16, 16), (255, 0, 0, 128)), "PNG"), (255, 127, 127)),
    "clear grey": (saved(Image.new("LA", (16, 16), (0, 0)), "PNG"), WHITE),
    "clear colour key": (saved(Image.new("RGB", (16, 16), RED), "PNG", transparency=RED), WHITE),
    "clear webp": (saved(Image.new("RGBA", (16, 16), (0, 0, 0, 0)), "WEBP"), WHITE),
    "palette": (saved(palette_image(), "GIF"), BLUE),
    "clear palette": (saved(palette_image(), "PNG", transparency=1), WHITE),
    "cmyk": (saved(Image.new("CMYK", (16, 16), (0, 255, 255, 0)), "JPEG"), RED),
    "grey": (saved(Image.new("L", (16, 16), 90), "JPEG"), (90, 90, 90)),
    "one bit": (saved(Image.new("1", (16, 16), 1), "BMP"), WHITE),
    "16-bit png": (saved(Image.new("I;16", (16, 16), 100 * 257), "PNG"), (100, 100, 100)),
    "16-bit tiff": (saved(Image.new("I;16B", (16, 16), 100 * 257), "TIFF"), (100, 100, 100)),
}
NOISE = Image.effect_noise((800, 800), 60).convert("RGB")
BAD = {
    "empty": (b"", "broken", "empty"),
    "html": (b"\n<!doctype html><h1>Not found</h1>", "broken", "HTML"),
    "postscript": (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "broken", "known format"),
    "short jpeg": (first_half(saved(NOISE.resize((99, 99)), "JPEG")), "broken", "truncated"),
    "short large jpeg": (saved(NOISE, "JPEG")[:-2000], "broken", "truncated"),
    "short png": (first_half(saved(NOISE.resize((99, 99)), "PNG")), "broken", "truncated"),
    "large": (png_claiming(9000, 8000), "too_large", "pixels"),
    "bomb": (png_claiming(100_000, 100_000), "too_large", "pixels"),
}


@pytest.fixture
def store(tmp_path):
    return ImageStore(tmp_path)


@pytest.mark.parametrize("case", COLOURS)
def test_every_mode_comes_out_as_rgb_on_white(store, case):
    data, colour = COLOURS[case]
    image = store.open(store.put(data))
    assert image.mode == "RGB"
    assert image.getpixel((8, 8)) == pytest.approx(colour, abs=3)


@pytest.mark.parametrize(("size", "upright"), [((64, 32), (32, 64)), ((2000, 1000), (336, 672))])
def test_exif_rotation_is_applied(store, size, upright):
    sideways = Image.new("RGB", size, BLUE)
    sideways.paste(RED, (0, 0, size[0] // 2, size[1]))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image = store.open(store.put(saved(sideways, "JPEG", exif=exif)))
    assert image.size == upright
    assert image.getpixel((4, 4)) == pytest.approx(RED, abs=4)
    assert image.getpixel((4, image.height - 4)) == pytest.approx(BLUE, abs=4)


def test_a_small_jpeg_is_kept_as_it_is(store):
    data = saved(NOISE.resize((171, 256)), "JPEG")
    assert store.path(store.put(data)).read_bytes() == data


@pytest.mark.parametrize(("size", "stored"), [((3000, 2000), (504, 336)), ((5000, 2), (1024, 1))])
def test_a_large_photo_is_stored_small(store, size, stored):
    assert store.open(store.put(saved(Image.new("RGB", size, RED), "JPEG"))).size == stored


@pytest.mark.parametrize("seed", range(6))
def test_a_stored_photo_looks_as_pillow_would_scale_it(store, seed):
    random = np.random.default_rng(seed)
    pattern = Image.fromarray(random.integers(0, 256, (20, 20, 3), dtype=np.uint8))
    photo = pattern.resize(random.integers(340, 2400, 2).tolist(), Image.Resampling.BICUBIC)
    stored = store.open(store.put(saved(photo, "BMP")))
    expected = photo.resize(stored.size, Image.Resampling.LANCZOS)
    assert np.abs(np.asarray(stored, float) - np.asarray(expected)).mean() < 2


@pytest.mark.parametrize("case", BAD)
def test_bad_bytes_are_refused_and_not_stored(store, case):
    data, status, detail = BAD[case]
    with pytest.raises(PhotoError, match=detail) as caught:
        store.put(data)
    assert caught.value.outcome.status == status
    assert list(store.folder.iterdir()) == []


def test_opening_a_deleted_photo_names_the_fix(store):
    with pytest.raises(DataError, match="run again"):
        store.open("0" * 32)
