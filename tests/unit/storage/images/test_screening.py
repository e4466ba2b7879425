import io

import numpy as np
import pyarrow as pa
import pytest
import standins
from PIL import Image, ImageDraw, PngImagePlugin

from windowshop.storage.images.blank import FILE_NAME, examine
from windowshop.storage.images.placeholders import find_placeholders
from windowshop.storage.images.store import ImageStore


def saved(image, format="PNG", **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def grain(colour, deviation, channels):
    noise = np.random.default_rng(0).normal(0, deviation, (301, 257, channels))
    return Image.fromarray((np.array(colour) + noise).round().clip(0, 255).astype(np.uint8))


def on_white(shape, box, shade):
    image = Image.new("RGB", (300, 300), "white")
    getattr(ImageDraw.Draw(image), shape)(box, (shade,) * 3)
    return saved(image, "JPEG", quality=90)


def transparent():
    image = standins.photo(1).convert("RGBA")
    image.putalpha(0)
    return saved(image)


WEAVE = Image.fromarray((120 + 10 * (np.indices((200, 200)) // 2).sum(0) % 20).astype(np.uint8))
BLANK = {
    "black": saved(Image.new("RGB", (64, 64))),
    "large and red": saved(Image.new("RGB", (900, 1200), "red"), "JPEG", quality=20),
    "transparent": transparent(),
    "one pixel": saved(Image.new("P", (1, 1)), "GIF"),
    "a few pixels": saved(standins.photo(1, (8, 8))),
    "a spacer": saved(standins.photo(1, (600, 2))),
    "noise on white": saved(grain((254, 254, 254), 2, 3), "JPEG", quality=95),
    "noise on grey": saved(grain((128, 128, 128), 2, 1), "JPEG", quality=80),
}
REAL = {
    "white on white": on_white("ellipse", (80, 60, 220, 240), 249),
    "a stud": on_white("ellipse", (148, 148, 152, 152), 200),
    "a chain": on_white("line", (100, 20, 100, 280), 220),
    "a weave": saved(WEAVE),
    "textured paint": saved(grain((90, 140, 110), 4, 1), "JPEG", quality=85),
    "a thumbnail": saved(standins.photo(1, (24, 24))),
}


@pytest.fixture
def store(tmp_path):
    return ImageStore(tmp_path)


def test_blank_photos_are_told_from_faint_ones(store):
    hashes = {name: store.put(data) for name, data in (BLANK | REAL).items()}
    found = examine(store, hashes.values())
    assert [name for name, key in hashes.items() if found[key].blank] == list(BLANK)


def test_a_picture_is_the_same_under_other_metadata(store):
    (stamp := PngImagePlugin.PngInfo()).add_text("date:create", "today")
    files = saved(standins.photo(1)), saved(standins.photo(1), pnginfo=stamp), saved(standins.photo(2))
    found = examine(store, hashes := list(map(store.put, files)))
    assert len(found) == 3 and found[hashes[0]] == found[hashes[1]] != found[hashes[2]]


def test_a_photo_is_decoded_once_unless_the_record_is_damaged(store):
    found = examine(store, hashes := [store.put(BLANK["black"])])
    (store.folder / FILE_NAME).write_text("torn")
    assert examine(store, hashes) == found
    store.path(hashes[0]).unlink()
    assert examine(store, hashes) == found


SIZES = ["XS", "S", "M", "L", "XL", "2XL"]
THINGS = ["kettle", "scarf", "lamp", "stool", "trowel", "mug"]
COLOURS = ["red", "blue", "green", "black", "white", "pink"]


def is_placeholder(texts, categories="aaaaaa", others="{}", ids=None):
    """Six products share a picture, and six others have their own."""
    items = {
        "item_id": (ids or [f"P-{number}" for number in range(6)]) + [f"P-{number}" for number in range(6, 12)],
        "text": [*texts, *(others.format(thing) for thing in ("rug", "vase", "pan", "bowl", "sock", "hat"))],
        "category": [*categories, *"zzzzzz"],
    }
    return find_placeholders(["shared"] * 6 + list("uvwxyz"), pa.table(items)) == {"shared": 6}


@pytest.mark.parametrize(
    ("name", "variants"),
    [
        ("Tee {}", SIZES),
        ("{} tee", SIZES),
        ("Boot {}", range(38, 44)),
        ("Jeans W{0} L{0}", range(28, 34)),
        ("Oil, {} ml", range(100, 700, 100)),
        ("Linen shirt - {}", COLOURS),
        ("亚麻衬衫{}", SIZES),
    ],
)
def test_the_variants_of_one_product_may_share_a_photo(name, variants):
    assert not is_placeholder(map(name.format, variants))


def test_without_texts_the_ids_tell_variants_and_one_text_is_one_product():
    assert not is_placeholder([None] * 6, ids=[f"1001-{size}" for size in SIZES])
    assert is_placeholder([None] * 6, ids=[f"100{number}" for number in range(6)])
    assert not is_placeholder(["Gift card"] * 6, "abcdef")


def test_a_photo_of_unrelated_products_is_a_placeholder():
    assert is_placeholder(THINGS)
    assert is_placeholder(f"{colour} kettle" for colour in COLOURS)
    assert is_placeholder((f"Amber glass {thing}" for thing in THINGS), "abcdef")
    assert is_placeholder((f"Acme Home {thing}" for thing in THINGS), others="Acme Home {}")
    assert is_placeholder((f"Product {number}" for number in range(6)), others="Product {}")
    assert not is_placeholder([*THINGS[:4], "kettle XL", "scarf XL"])
