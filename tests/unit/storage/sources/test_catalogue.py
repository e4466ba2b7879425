"""The catalogue, and how events find their product in it."""

import random

import pytest
from pydantic import ValidationError

from windowshop.storage.errors import DataError
from windowshop.storage.redaction import url_alias
from windowshop.storage.sessions.protocols import SplitSettings
from windowshop.storage.sources.shop.image_template import ImageTemplate
from windowshop.storage.store.disk import read_table
from windowshop.storage.tables.values.ids import IdIndex

SHOPIFY = """Handle,Title,Body (HTML),Type,Option1 Name,Variant SKU,Variant Price,Image Src
hat,Wool hat,"<p>Warm &amp; soft</p>
<ul><li>Hand wash</li></ul>",Hats,Size,'0041,20.00,https://cdn.example.com/hat.jpg?v=1
hat,,,,,HAT-L,22.00,
hat,,,,,,,https://cdn.example.com/hat-back.jpg
mug,Mug,,Kitchen,Title,MUG,8.50,
"""


def write_events(shop, items):
    shop.write("events.csv", "user|item|time\n" + "".join(f"u|{item}|2024-03-01\n" for item in items))


def test_damaged_ids_join_when_only_one_product_fits(shop):
    shop.write("items.csv", 'item\n007\n17850\n100000\n1e5\n01\n001\n"=""042"""\n786022008\n')
    write_events(shop, ["7", "17850.0", "1e5", "01", "1", "42", "7.86022008E+08", "7.86E+08", "gone", "gone", "NULL"])
    report = shop.ingest(items={})
    assert shop.events("item_id") == ["007", "17850", "1e5", "01", "042", "786022008", "gone", "gone"]
    assert report.rejected == {
        "the item may be several products of the catalogue": 1,
        "an ID was rounded by a spreadsheet": 1,
        "no item": 1,
    }
    assert (report.unmatched_events, report.unmatched_examples) == (2, ["gone"])
    assert shop.products("item_id", "listed")[-2:] == [("786022008", True), ("gone", False)]


def test_random_ids_survive_a_spreadsheet():
    chance = random.Random(0)
    ids = [str(number).zfill(chance.randrange(14)) for number in chance.sample(range(10**12), 2000)]
    index = IdIndex(ids)
    for one in ids:
        for spelling in (one, str(int(one)), f"{int(one)}.0", f"{int(one):,}", f"'{one}", f'="{one}"'):
            assert index.candidates(spelling) == {one}


def test_without_a_catalogue_only_a_float_suffix_is_mended(shop):
    shop.write("events.csv", "user,item,time\n17850.0,5.0,2024-03-01\n17850,5,2024-03-01\n007,05,2024-03-01\n")
    shop.ingest()
    assert shop.events("user", "item_id") == [("17850", "5"), ("17850", "5"), ("007", "05")]
    assert shop.products("item_id", "listed") == [("05", True), ("5", True)]


def test_events_alone_describe_a_product_by_its_latest_values(shop):
    shop.write("events.csv", "user,item,time,title,kind\nu,a,2024-03-02,New name,\nu,a,2024-03-01,Old name,Hats\n")
    shop.ingest(text="title", category="kind", image="photos/{item}.jpg")
    assert shop.products("text", "category", "image") == [("New name", "Hats", "a.jpg")]


def test_nothing_joining_shows_both_kinds_of_id(shop):
    shop.write("items.csv", "item\nSKU-1\n")
    write_events(shop, ["91"])
    with pytest.raises(DataError, match='look like "91"; the catalogue\'s like "SKU-1"'):
        shop.ingest(items={})


def test_rows_that_share_an_id_are_one_product(shop):
    shop.write("items.csv", 'item,title,more,price\na,Hat,NULL,\n,Lost,,\na,Cap,<b>Red</b>,"$1,250.00"\nb,Mug,Mug,?\n')
    write_events(shop, ["a"])
    report = shop.ingest(items={"text": ["title", "more"], "price": "price"})
    assert shop.products("item_id", "text", "price") == [("a", "Hat. Red", 1250.0), ("b", "Mug", None)]
    assert shop.rejected() == ['"items.csv",3,"no item","Lost"']
    assert any("repeat an ID" in note for note in report.notes)


def test_a_last_row_of_totals_is_no_product(shop):
    shop.write("items.csv", "item,price\na,2\nTotal,2\n")
    write_events(shop, ["a"])
    assert "Row 3 of items.csv is a total" in shop.ingest(items={}, max_rejected=0).notes[0]
    assert shop.products("item_id") == ["a"]


def test_a_shopify_export_needs_only_its_path(shop):
    shop.write("items.csv", SHOPIFY)
    write_events(shop, ["hat", "HAT-L", "0041", "MUG"])
    report = shop.ingest(items={"item": None}, max_rejected=0)
    assert shop.events("item_id") == ["hat", "hat", "hat", "mug"]
    assert shop.products("item_id", "text", "category", "price", "image") == [
        ("hat", "Wool hat. Warm & soft Hand wash", "Hats", 20.0, url_alias("https://cdn.example.com/hat.jpg?v=1")),
        ("mug", "Mug", "Kitchen", 8.5, None),
    ]
    assert any("Shopify" in note for note in report.notes)


def test_shopify_variants_as_items_inherit_from_their_product(shop):
    shop.write("items.csv", SHOPIFY)
    write_events(shop, ["HAT-L"])
    shop.ingest(items={"item": "Variant SKU", "text": "Title", "price": "Variant Price"}, keys={"merge": []})
    assert shop.products("item_id", "text", "price")[1:] == [("HAT-L", "Wool hat", 22.0), ("MUG", "Mug", 8.5)]


@pytest.mark.parametrize(
    ("setting", "cell", "folder", "images"),
    [
        ("images/{id:.3}/{id}.jpg", "0108775", "images/", ["010/0108775.jpg"]),
        ("images/{id:0>7.3}/{id:0>7}.jpg", "108775", "images/", ["010/0108775.jpg"]),
        ("https://cdn.example.com/{id}.png", "{7}", None, ["https://cdn.example.com/{7}.png"]),
        ("id", "http://a.io/1,2.jpg, //a.io/3.jpg", None, ["http://a.io/1,2.jpg", "https://a.io/3.jpg"]),
        ("http://a.io/{id}", "1.jpg | 2,3.PNG;", None, ["http://a.io/1.jpg", "http://a.io/2,3.PNG"]),
        ("id", "photos\\1.jpg", None, ["photos/1.jpg"]),
        ("images/{id}.jpg", None, "images/", []),
    ],
)
def test_image_templates(setting, cell, folder, images):
    template = ImageTemplate(setting)
    assert (template.folder, template.fill({"id": cell})) == (folder, images)


def test_a_template_field_is_only_ever_a_column(shop):
    assert ImageTemplate("{id.__class__}").columns == ["id.__class__"]
    for setting in ("{id!r}", "{id:>999999999}", "{}", "{id"):
        with pytest.raises(ValidationError):
            shop.source(image=setting)


def test_the_image_folder(shop):
    shop.write("data/items.csv", "item\na\n")

    def folder(**keys):
        return shop.source(items={"path": "data/items.csv", **keys}).image_folder(shop.layout)

    assert folder() is None
    assert folder(image="photo") == shop.project / "data"
    assert folder(image="photo", image_folder="pictures") == shop.project / "pictures"
    assert folder(image="pictures/large/p{item}.jpg") == shop.project / "pictures/large"


def test_of_several_local_photos_the_first_is_used(shop):
    shop.write("events.csv", "user;item;time;photos\nu;a;2024-03-01;a, front.JPG, b.jpg\n")
    shop.ingest(image="photos")
    assert shop.products("image") == ["a, front.JPG"]


def test_without_a_catalogue_fitted_steps_know_the_items_of_training_only(shop):
    rows = [f"u{day},{item},2024-03-0{day}" for day, items in enumerate(["ab", "ac", "ad"], 1) for item in items]
    shop.write("events.csv", "\n".join(["user,item,time", *rows]))
    shop.ingest()
    shop.source().split(SplitSettings(), shop.layout)
    assert read_table(shop.layout.table("items"))["known"].to_pylist() == [True, True, False, False]
