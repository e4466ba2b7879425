"""Lists of records and of key-value pairs give the same rows from JSON and from Parquet."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_cells import cells, opened

from windowshop.storage.errors import DataError
from windowshop.storage.tables import decoding, limits
from windowshop.storage.tables.table import LIST_SEPARATOR


@pytest.fixture(params=["lines", "array", "indented", "parquet"])
def save(request, tmp_path):
    def write(records, name="export"):
        path = tmp_path / name
        if request.param == "parquet":
            pq.write_table(pa.Table.from_struct_array(pa.array(records)), path, row_group_size=1100)
        elif request.param == "lines":
            path.write_text("\n".join(map(json.dumps, records)))
        else:
            path.write_text(json.dumps(records, indent=2 if request.param == "indented" else None))
        return path

    return write


def pair(key, **value):
    return {"key": key, "value": value}


def test_a_list_is_expanded_only_where_it_is_read(save):
    bought = [{"products": [{"sku": "a"}, {"sku": "b"}]}, {"products": []}, None, {"products": [{"sku": "c"}]}]
    path = save([{"user": f"u{number}", "properties": one} for number, one in enumerate(bought)])
    assert opened(path)[0].columns == ["user", "properties.products.sku"]
    assert cells(path, "user", "properties.products.sku") == [
        (1, "u0", "a"),
        (1, "u0", "b"),
        (2, "u1", None),
        (3, "u2", None),
        (4, "u3", "c"),
    ]
    assert len(cells(path, "user")) == 4


def test_two_lists_stand_side_by_side_and_a_single_record_repeats(save):
    variants = [{"sku": "s", "stock": [{"at": "north"}, {"at": "south"}]}, {"sku": "m", "stock": []}]
    path = save([{"variants": variants, "images": [{"src": "1"}, {"src": "2"}], "brands": [{"id": "x"}]}])
    assert cells(path, "variants.sku", "variants.stock.at", "images.src", "brands.id") == [
        (1, "s", "north", "1", "x"),
        (1, "s", "south", "2", "x"),
        (1, "m", None, None, "x"),
    ]


def test_random_records_give_the_same_rows_in_both_formats(tmp_path):
    chance = random.Random(0)

    def record(depth):
        fields = {"id": str(chance.random()), "tags": ["x", "y"][: chance.randrange(3)]}
        fields["params"] = [
            pair(key, int_value=chance.randrange(9)) for key in chance.sample("jk", chance.randrange(3))
        ]
        for name in "ab" if depth else "":
            fields[name] = chance.choice([None, [record(depth - 1) for _ in range(chance.randrange(4))]])
        return fields

    records = [record(2) for _ in range(80)]
    (tmp_path / "json").write_text("\n".join(map(json.dumps, records)))
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "parquet", row_group_size=7)
    columns = opened(tmp_path / "parquet")[0].columns
    assert sorted(columns) == sorted(opened(tmp_path / "json")[0].columns)
    for chosen in [columns, *(chance.sample(columns, 3) for _ in range(6))]:
        assert cells(tmp_path / "json", *chosen) == cells(tmp_path / "parquet", *chosen)


def test_a_key_is_a_column_that_holds_whichever_value_is_filled(save):
    params = [pair("visit", int_value=17), pair("page", string_value=" /mug "), pair("value", double_value=1.234)]
    items = [{"id": "a", "notes": [{"name": "size", "value": "M"}]}, {"id": "b", "notes": []}]
    path = save([{"params": params, "items": items}, {"params": [pair("visit", string_value="x")], "items": []}])
    assert cells(path, "params.visit", "params.page", "params.value", numbers=[2]) == [
        (1, "17", "/mug", "1.2340"),
        (2, "x", None, None),
    ]
    assert cells(path, "items.notes.size") == [(1, "M"), (1, None), (2, None)]


def test_a_key_may_appear_late_or_in_another_file(save):
    usual = {"user": "u", "params": [pair("page", string_value="/")]}
    late = save([usual] * 2500 + [{"user": "u", "params": [pair("Coupon", string_value="c")]}], "late")
    never = save([usual], "never")
    assert [row[1] for row in cells([never, late], "params.coupon")] == [None] * 2501 + ["c"]
    with pytest.raises(DataError, match=r'no column "params\.coupon".*"params\.page"'):
        cells(never, "params.coupon")


def test_a_day_without_purchases_has_empty_cells(save):
    days = [save([{"items": []}], "quiet"), save([{"items": [{"id": "a"}]}], "busy")]
    assert cells(days, "items.id") == [(1, None), (1, "a")]


def test_a_parquet_map_is_read_as_an_object_is(tmp_path):
    sizes = pa.array([[("S", {"stock": 2})], None], pa.map_(pa.string(), pa.struct({"stock": pa.int8()})))
    labels = pa.array([[("a.b", "x")], [("c", "y")]], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table({"sizes": sizes, "labels": labels}), tmp_path / "export")
    assert cells(tmp_path / "export", "sizes.S.stock", "labels.a.b") == [(1, "2", "x"), (2, None, None)]


def test_text_that_is_held_as_views(tmp_path):
    text = pa.string_view()
    columns = {
        "user": pa.array(["u"], text),
        "params": pa.array(
            [[pair("k", string_value="v")]],
            pa.list_(pa.struct({"key": text, "value": pa.struct({"string_value": text})})),
        ),
        "items": pa.array([[{"tags": ["a"]}, {"tags": ["b"]}]], pa.list_(pa.struct({"tags": pa.list_(text)}))),
    }
    pq.write_table(pa.table(columns), tmp_path / "export")
    assert cells(tmp_path / "export", "user", "params.k", "items.tags") == [(1, "u", "v", "a"), (1, "u", "v", "b")]


def test_a_list_of_values_keeps_its_members_apart_where_asked(save):
    path = save([{"tags": ["", " Pots, pans ", None, "Gifts\t"]}, {"tags": [" "]}])
    assert cells(path, "tags", "tags", lists=[0]) == [
        (1, f"Pots, pans{LIST_SEPARATOR}Gifts", "Pots, pans, Gifts"),
        (2, None, None),
    ]


def test_repeated_fields_count_towards_the_size_limit(save, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED_BYTES", 1 << 20)
    path = save([{"note": "x" * 100_000, "items": [{"id": "a"}] * 2000}])
    with pytest.raises(DataError, match="unpacks to more than"):
        cells(path, "note", "items.id")


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_is_read_a_piece_at_a_time(tmp_path, monkeypatch, indent):
    monkeypatch.setattr(decoding, "BLOCK_CHARACTERS", 23)
    path = tmp_path / "export"
    text = json.dumps([{"id": f'],["{number}'} for number in range(40)], indent=indent)
    path.write_text(text)
    assert cells(path, "id") == [(number + 1, f'],["{number}') for number in range(40)]
    for cut in (1, 9):
        path.write_text(text[:-cut])
        with pytest.raises(DataError, match=f"line {text[:-cut].count(chr(10)) + 1} is damaged, or the file is cut"):
            cells(path, "id")


def test_an_api_response_is_one_record(tmp_path):
    (tmp_path / "export").write_text(json.dumps({"products": [{"id": 1}, {"id": 2}], "page": 1}, indent=2))
    assert cells(tmp_path / "export", "products.id") == [(1, "1"), (1, "2")]
