"""Which IDs are one product, which products are offered, and what a shop says of them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from windowshop.storage.errors import DataError
from windowshop.storage.sources.shop.categories import as_path, find_separator, split_categories


def ingest(shop, catalogue, logged, keys=None, **items):
    shop.write("items.csv", catalogue)
    shop.write("events.csv", "user|item|time\n" + "".join(f"u|{item}|2024-03-01\n" for item in logged))
    return shop.ingest(items=items, keys=keys, max_rejected=0)


PARENTS = """item,parent,title,kind,price,sale,stock,barcode,status
cap-s,cap,Cap S,,10,,0,401,
cap,,Cap,Hats,,,0,,live
cap-l,cap,Cap L,,12,9,4,402,
mug,0,Mug,Kitchen,5,0,,403,live
bag,,Bag,Bags,30,,2,,draft
bag-xl,bag,Bag XL,,35,,2,404,
"""
PARENT_KEYS = {
    "group": "parent",
    "alias": "barcode",
    "text": "title",
    "category": "kind",
    "price": ["sale", "price"],
    "in_stock": "stock",
    "drop": {"status": "draft"},
}


def test_variants_join_their_parent_under_any_id(shop):
    ingest(shop, PARENTS, ["cap-s", "402", "CAP-L", "mug", "bag-xl"], **PARENT_KEYS)
    assert shop.events("item_id") == ["cap", "cap", "cap", "mug", "bag"]
    assert shop.products("item_id", "text", "category", "price", "in_stock") == [
        ("cap", "Cap", "Hats", 9.0, True),  # the price of the variant that can be bought
        ("mug", "Mug", "Kitchen", 5.0, None),
        ("bag", "Bag", "Bags", 30.0, True),
    ]
    assert shop.listing("offered", "aliases") == [
        (True, ["401", "402", "CAP-L", "cap-l", "cap-s"]),
        (True, ["403"]),
        (False, ["404", "bag-xl"]),
    ]


def test_unmerged_variants_inherit_from_their_parent(shop):
    ingest(shop, PARENTS, ["cap-s"], keys={"merge": []}, **PARENT_KEYS)
    assert shop.products("item_id", "category")[0] == ("cap-s", "Hats")
    assert shop.listing("offered") == [True, True, True, True, False, False]


def test_a_group_without_a_row_is_shown_as_a_variant_that_can_be_bought(shop):
    catalogue = "item,style,stock,colour\na1,A,0,Red\na2,A,{},Blue\nb1,B,1,Red\n"
    for stock, shown in (("3", "a2"), ("0", "a1")):
        ingest(shop, catalogue.format(stock), ["a1"], group="style", in_stock="stock", attributes="colour")
        assert shop.listing("item_id", "shown_id") == [("A", shown), ("B", "b1")]
        assert shop.products("in_stock") == [stock == "3", True]
    assert [pair["value"] for pair in shop.listing("attributes")[0]] == ["Red", "Blue"]


def test_groups_that_are_numbered_apart_from_the_rows_do_not_swallow_them(shop):
    ingest(shop, "item,style\n1,2\n2,7\n3,7\n4,2\n7,\n", ["1", "2", "3", "4", "7"], group="style")
    first, second, third, fourth, single = shop.events("item_id")
    assert first == fourth and second == third and len({first, second, single}) == 3


def test_a_barcode_of_two_products_names_neither_and_yields_to_an_id(shop):
    ingest(shop, "item,ean\na,111\nb,111\nc,a\n", ["a"], alias="ean")
    assert shop.events("item_id") == ["a"]
    assert shop.listing("aliases") == [[], [], []]


def test_a_log_without_leading_zeros_teaches_that_spelling_for_every_product(shop):
    ingest(shop, "item\n007\n008\n", ["7"])
    assert shop.listing("aliases") == [["7"], ["8"]]


def test_ids_with_one_text_are_one_product_unless_their_photos_differ(shop):
    rows = [
        "b,Red tee,,draft",
        "a,red tee,t.jpg,draft",
        "c,Red tee,t.jpg,",
        "d,Cap,1.jpg,",
        "e,Cap,2.jpg,",
        "f,,,",
        "g,,,",
    ]
    catalogue = "\n".join(["item,title,photo,status", *rows])
    report = ingest(shop, catalogue, "bcde", text="title", image="photo", drop={"status": "draft"})
    assert shop.events("item_id") == ["a", "a", "d", "e"]
    assert shop.listing("item_id", "shown_id", "offered") == [("a", "c", True), *((one, one, True) for one in "defg")]
    assert any("3 became 1" in note for note in report.notes)


@pytest.mark.parametrize(("column", "count"), [("brand", 3), ("label", 21)])
def test_a_text_that_names_no_product_merges_nothing(shop, column, count):
    ingest(shop, f"item,{column}\n" + "".join(f"{number},Acme\n" for number in range(count)), ["1"], text=column)
    assert len(shop.products("item_id")) == count


def test_without_a_catalogue_the_commonest_title_decides_and_the_commonest_id_is_shown(shop):
    rows = ["9,Lamp", "9,Lamp", "9,Lamp", "3,Lamp", "9,damaged", "5,Vase", "5,Vase", "5,damaged"]
    shop.write("events.csv", "user,time,item,title\n" + "".join(f"u,2024-03-01,{row}\n" for row in rows))
    shop.ingest(text="title")
    assert shop.products("item_id", "text") == [("3", "Lamp"), ("5", "Vase")]
    assert shop.listing("shown_id", "aliases") == [("9", ["9"]), ("5", [])]


def test_keep_and_drop_compare_numbers_and_never_empty_the_shop(shop):
    catalogue = 'item,price,state\na,"0,50",on\nb,"12,00",on\nc,"12,00",off\n'
    report = ingest(shop, catalogue, "a", keep={"state": ["on", "olde"]}, drop={"price": {"below": 1}})
    assert shop.listing("offered") == [False, True, False]
    assert any('no "state" is "olde"' in note for note in report.notes)
    with pytest.raises(DataError, match=r'By "state", none of the products of items\.csv is offered'):
        ingest(shop, catalogue, "a", keep={"state": "live"})


def test_not_offered_takes_any_id_of_a_product(shop):
    ingest(shop, PARENTS, ["mug"], keys={"not_offered": ["401", "gone"]}, **PARENT_KEYS)
    assert shop.listing("offered") == [False, True, False]


def test_lines_without_a_sku_join_by_name(shop):
    shop.write("items.csv", "item,title\ncap,Cap\ntee,Tee - long\nx,Twin\ny,Twin\n")
    rows = ["cap,Whatever", ",Cap - Red / S", "old-sku,tee - long - M", ",Twin"]
    shop.write("events.csv", "user,time,sku,name\n" + "".join(f"u,2024-03-01,{row}\n" for row in rows))
    report = shop.ingest(items={"text": "title"}, item=["sku", "name"], keys={"merge": []})
    assert shop.events("item_id") == ["cap", "cap", "tee", "Twin"]
    assert report.unmatched_examples == ["Twin"] and "old-sku" in shop.listing("aliases")[1]


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["Kettles, Gifts", "Kettles", "Scarves"], ","),
        (["Kettles, Home", "Scarves, Home"], ","),
        (["Pots, pans;Sale", "Pots, pans"], ";"),
        (["Kettles|Gifts"], "|"),
        (["Food, Drink & Tobacco > Tea", "Food, Drink & Tobacco > Coffee"], ""),
        (["Pots, pans", "Kettles"], ""),
        (["Bed &amp; bath", "Bed &amp; breakfast"], ""),
    ],
)
def test_a_separator_is_one_whose_parts_recur(cells, separator):
    assert find_separator(cells) == separator


@given(st.lists(st.text("abé ,'\"", min_size=1).map(lambda name: " ".join(name.split())).filter(bool), max_size=4))
def test_a_list_written_as_text_gives_its_members(names):
    assert split_categories(json.dumps(names), "") == split_categories(repr(names), ",") == names


def test_categories_are_paths(shop):
    assert as_path("Home/Men's / Unisex/") == "Home > Men's / Unisex"
    assert (
        split_categories('{Tea,"Pots, pans"}', "")
        == split_categories("Tea, Pots\\, pans", ",")
        == ["Tea", "Pots, pans"]
    )
    shop.write("items.jsonl", '{"item": "a", "kinds": ["Home>Tea", "Gifts, small"], "more": "Sale"}')
    ingest(shop, "", "a", path="items.jsonl", category=["kinds", "more"])
    assert shop.products("category") == ["Home>Tea"]
    assert shop.listing("categories") == [["Home>Tea", "Home > Tea", "Gifts, small", "Sale"]]


@pytest.mark.parametrize("step", [1, -1])
def test_an_id_is_offered_and_stocked_by_those_of_its_rows_that_pass(shop, step):
    rows = ["a,DE,0,1", "a,UK,3,2", "b,UK,0,3", "b,DE,9,4", "c,DE,1,5", "c,FR,1,5"][::step]
    keys = {"keep": {"market": "UK"}, "in_stock": "stock", "price": "price"}
    ingest(shop, "\n".join(["item,market,stock,price", *rows]), ["a"], **keys)
    assert sorted(shop.products("item_id", "in_stock", "price")) == [("a", True, 2), ("b", False, 3), ("c", True, 5)]
    assert dict(shop.listing("item_id", "offered")) == {"a": True, "b": True, "c": False}


def test_variants_decide_where_their_parent_has_no_cell(shop):
    catalogue = "item,parent,price\na,,\na1,a,9\na2,a,1\nb,,\nb1,b,1\n"
    ingest(shop, catalogue, ["a"], group="parent", keep={"price": {"above": 5}})
    assert shop.listing("item_id", "offered") == [("a", True), ("b", False)]


def test_variants_may_be_grouped_under_the_id_of_one_of_them(shop):
    catalogue = "item,style,stock\na,a,1\na2,a,0\nb,b,0\nb2,b,1\nc,c,\nc2,c,0\n"
    ingest(shop, catalogue, ["a"], group="style", in_stock="stock")
    assert shop.products("item_id", "in_stock") == [("a", True), ("b", True), ("c", False)]
    assert shop.listing("shown_id") == ["a", "b2", "c"]


def test_a_variant_may_have_variants(shop):
    catalogue = "item,parent\ncap,\ncap-red,cap\ncap-red-s,cap-red\nmug,\nmug-xl,mug\n"
    ingest(shop, catalogue, ["cap-red-s", "cap-red", "mug-xl"], group="parent")
    assert shop.events("item_id") == ["cap", "cap", "mug"]


def test_parents_are_named_by_one_column_of_ids(shop):
    catalogue = "item,sku,parent\n10,13,\n11,,13\n13,70,\n14,71,\n15,,71\n"
    ingest(shop, catalogue, ["11", "15"], group="parent", alias="sku")
    assert shop.events("item_id") == ["10", "14"]


@pytest.mark.parametrize("nothing", ["0.0", "-1", "False"])
def test_a_stand_in_for_no_parent_groups_nothing(shop, nothing):
    ingest(shop, f"item,parent\na,{nothing}\nb,{nothing}\nc,7.0\nd,7\n", "abcd", group="parent")
    assert shop.events("item_id") == ["a", "b", "7", "7"]


def test_a_rule_sees_every_row_and_words_for_nothing(shop):
    catalogue = "item,shown,colour\na,none,Red\nb,both,Red\nb,search,Red\n"
    report = ingest(shop, catalogue, ["a"], drop={"shown": ["none", "search"]}, attributes="colour")
    assert shop.listing("offered") == [False, True]
    assert not any("In `drop`" in note for note in report.notes)
