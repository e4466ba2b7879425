import csv
import gzip
import json
from datetime import datetime
from itertools import permutations

import loopback
import pytest
from pydantic import ValidationError

from windowshop.storage.errors import DataError
from windowshop.storage.schemas import EVENTS, PRODUCTS
from windowshop.storage.sessions.protocols import SplitSettings
from windowshop.storage.sources.amazon.source import AmazonSource
from windowshop.storage.store.disk import read_table
from windowshop.storage.store.layout import Layout

DAY = 1_500_076_800  # 15 July 2017


def packed(*lines):
    return gzip.compress(b"".join((x if isinstance(x, bytes) else json.dumps(x).encode()) + b"\n" for x in lines), 1)


def review(user, item, time=DAY):
    return {"reviewerID": user, "asin": item, "unixReviewTime": time}


REVIEWS = packed(review("ann", "007"), review("ann", "B2"), review("ann", "007"), review("ann", "007", DAY + 86400))
METADATA = packed(
    {"asin": "UNREVIEWED", "title": "Kite"},
    {"asin": "007", "title": "Bat &amp; ball", "price": "", "category": ["Toys", "Outdoor"]},
    {"asin": "007", "title": "Bat", "price": "$1,250.00", "imageURLHighRes": ["https://photos.test/a.jpg"]},
)
FILES = {"Toys_5.json.gz": REVIEWS, "meta_Toys.json.gz": METADATA}


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path, "toys")


@pytest.fixture
def server():
    with loopback.serve({}) as server:
        yield server


@pytest.fixture
def source(layout, server):
    """A source whose `path` holds `files`, and whose mirror is `server`."""

    def source(files, **settings):
        (layout.project / "raw").mkdir(exist_ok=True)
        for name, data in files.items():
            (layout.project / "raw" / name).write_bytes(data)
        return AmazonSource(
            **{"source": "amazon", "category": "Toys", "path": "raw", **settings}, base_url=server.url()
        )

    return source


def rows(layout, table, *columns):
    return [tuple(row.values()) for row in read_table(layout.table(table), columns or None).to_pylist()]


def rejected(report):
    with report.rejected_file.open(encoding="utf-8-sig") as file:
        return [(row["source"], int(row["position"]), row["reason"]) for row in csv.DictReader(file)]


def test_2018_becomes_events_and_reviewed_products(source, layout, server):
    report = source(FILES).ingest(layout)
    for table, contract in ("events", EVENTS), ("products", PRODUCTS):
        schema = read_table(layout.table(table)).schema
        assert (schema.names, schema.types) == (contract.names, contract.types)
    assert rows(layout, "events") == [
        ("ann", None, item, datetime(2017, 7, day), None, None, "Toys_5.json.gz", line)
        for item, day, line in [("007", 15, 1), ("B2", 15, 2), ("007", 16, 4)]
    ]
    assert rows(layout, "products") == [
        ("007", "Bat & ball", "Outdoor", 1250.0, "https://photos.test/a.jpg", True, None),
        ("B2", None, None, None, None, False, None),
    ]
    assert (report.events, report.products, report.filtered, report.rejected) == (3, 2, 1, {})
    assert (report.unmatched_events, report.unmatched_examples) == (1, ["B2"])
    assert "Duplicate metadata rows merged: 1." in report.notes
    assert server.requests == []


def test_2014_literals_are_parsed_and_never_run(source, layout):
    trap = layout.project / "ran"
    metadata = packed(
        b"""{'asin': '007', 'title': "Tom's bat", 'price': 9.5, 'categories': [['Toys', 'Bats'], ['Sport']]}""",
        f"{{'asin': 'B2', 'title': open({str(trap)!r}, 'w')}}".encode(),
    )
    files = {"reviews_Toys_5.json.gz": REVIEWS, "meta_Toys.json.gz": metadata}
    report = source(files, release=2014, max_rejected=0.5).ingest(layout)
    assert rows(layout, "products")[0] == ("007", "Tom's bat", "Bats", 9.5, None, True, None)
    assert rejected(report) == [("meta_Toys.json.gz", 2, "neither JSON nor a Python literal")]
    assert not trap.exists()


@pytest.mark.parametrize(("reviews", "line"), [(None, 1), ("5-core", 2)])
def test_2023_joins_on_the_parent_and_keeps_milliseconds(source, layout, reviews, line):
    files = {
        "Toys.jsonl.gz": packed({"user_id": "ann", "asin": "RED", "parent_asin": "P", "timestamp": DAY * 1000 + 250}),
        "Toys.csv.gz": packed(b"user_id,parent_asin,rating,timestamp", b"ann,P,5.0,%d250" % DAY),
        "meta_Toys.jsonl.gz": packed({"parent_asin": "P", "title": "Bat", "price": None, "images": []}),
    }
    source(files, release=2023, reviews=reviews).ingest(layout)
    assert rows(layout, "events", "item_id", "time", "position") == [
        ("P", datetime(2017, 7, 15, 0, 0, 0, 250000), line)
    ]
    assert rows(layout, "products") == [("P", "Bat", None, None, None, True, None)]


@pytest.mark.parametrize("folder", ["amazon_v2/metaFiles2/", ""])
def test_only_missing_files_are_downloaded_and_not_into_path(source, layout, server, folder):
    server.files[f"{folder}meta_Toys.json.gz"] = METADATA
    server.faults = {f"{folder}meta_Toys.json.gz": [loopback.Cut()]}
    amazon = source({"Toys_5.json": gzip.decompress(REVIEWS)})
    assert amazon.fetch(layout) == [
        layout.project / "raw/Toys_5.json",
        layout.downloads / "amazon2018/meta_Toys.json.gz",
    ]
    server.requests.clear()
    assert amazon.ingest(layout).events == 3
    assert server.requests == []
    assert [file.name for file in (layout.project / "raw").iterdir()] == ["Toys_5.json"]


def test_reviews_run_without_metadata_when_asked_to(source, layout):
    with pytest.raises(DataError, match=r"meta_Toys\.json\.gz.*`metadata = false`"):
        source({"Toys_5.json.gz": REVIEWS}).ingest(layout)
    report = source({}, metadata=False).ingest(layout)
    assert (report.events, report.unmatched_events) == (3, 0)
    assert rows(layout, "products", "item_id", "text", "listed") == [("007", None, False), ("B2", None, False)]


SAMPLES = {  # the name and a line of each release's reviews, and of its metadata
    2014: [
        ("reviews_Toys_5.json.gz", review("ann", "007") | {"helpful": [0, 0]}),
        ("meta_Toys.json.gz", b"{'asin': '007', 'title': 'Bat'}"),
    ],
    2018: [
        ("Toys_5.json.gz", review("ann", "007") | {"verified": True}),
        ("meta_Toys.json.gz", {"asin": "007", "title": "Bat", "main_cat": "Toys"}),
    ],
    2023: [
        ("Toys.jsonl.gz", {"user_id": "ann", "asin": "RED", "parent_asin": "007", "timestamp": DAY * 1000}),
        ("meta_Toys.jsonl.gz", {"parent_asin": "007", "title": "Bat"}),
    ],
}


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("kind", [0, 1], ids=["reviews", "metadata"])
@pytest.mark.parametrize(("configured", "actual"), list(permutations(SAMPLES, 2)))
def test_a_file_of_another_release_is_named_before_any_download(
    source, layout, server, configured, actual, kind, renamed
):
    name, line = SAMPLES[actual][kind]
    name = SAMPLES[configured][kind][0] if renamed else name
    with pytest.raises(DataError, match=f"{name} looks like a file of the {actual} release, but `release` is"):
        source({name: packed(line)}, release=configured).ingest(layout)
    assert server.requests == []


@pytest.mark.parametrize("release", SAMPLES)
def test_a_folder_may_hold_other_releases_too(source, layout, release):
    files = {name: packed(line) for year in (*SAMPLES, release) for name, line in SAMPLES[year]}
    assert source(files, release=release).ingest(layout).events == 1


def test_bare_reviews_ratings_and_a_mirror_of_another_release_are_recognised(source, layout, server):
    server.files["Toys.jsonl.gz"] = REVIEWS
    with pytest.raises(DataError, match="the 2014 or 2018 release"):
        source({}, release=2023).ingest(layout)
    with pytest.raises(DataError, match="the 2023 release"):
        source({"Toys.csv.gz": packed(b"user_id,parent_asin,rating,timestamp", b"ann,P,5.0,1")}).ingest(layout)


def test_settings_are_checked(source, layout):
    assert source({}, category="Clothing, Shoes & Jewelry").category == "Clothing_Shoes_and_Jewelry"
    with pytest.raises(ValidationError, match="Gift_Cards"):
        source({}, category="../Toys")
    with pytest.raises(DataError, match="is not a folder"):
        source({}, path="typo").fetch(layout)
    with pytest.raises(DataError, match=r"categoryFiles/toys\.json\.gz.*Check `category`"):
        source({}, category="toys", reviews="all").fetch(layout)


def test_every_bad_line_is_listed_with_its_place(source, layout):
    bad = {
        b'{"reviewerID": "ann", ': "not JSON",
        b"\xff\xfe\xfa": "not JSON",
        b"[1]": "not a record",
        b"[" * 65 + b"]" * 65: "nested more than 64 deep",
        json.dumps(review("", "007")).encode(): "no usable reviewerID",
        json.dumps(review("ann", 7)).encode(): "no usable asin",
        json.dumps(review("ann", "\ud800")).encode(): "no usable asin",
        json.dumps(review("ann", "007", None)).encode(): "no usable unixReviewTime",
        json.dumps(review("ann", "007", DAY * 1000)).encode(): "no usable unixReviewTime",
    }
    files = {**FILES, "Toys_5.json.gz": packed(review("ann", "007"), b"", *bad)}
    report = source(files, max_rejected=0.9).ingest(layout)
    assert report.events == 1
    assert rejected(report) == [("Toys_5.json.gz", line, reason) for line, reason in enumerate(bad.values(), start=3)]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("Toys_5.json.gz", packed(review("bob", "007"), b"?"), "1 of the 2 rows of Toys_5"),
        ("Toys_5.json.gz", packed(), "no usable review"),
        ("meta_Toys.json.gz", METADATA[:-20], "cut short"),
        ("meta_Toys.json.gz", packed({"asin": "OTHER"}), "describes none"),
    ],
    ids=["rejects", "empty", "truncated", "unrelated"],
)
def test_a_failure_leaves_the_earlier_tables_whole(source, layout, name, data, message):
    source(FILES).ingest(layout)
    before = rows(layout, "events"), rows(layout, "products")
    with pytest.raises(DataError, match=message):
        source({name: data}).ingest(layout)
    assert (rows(layout, "events"), rows(layout, "products")) == before


def test_a_product_reviewed_only_after_training_is_unknown_to_fitted_steps(source, layout):
    days = [["007", "B2"], ["007", "B2"], ["B2", "LATE"]]
    reviews = packed(*(review("ann", item, DAY + 86400 * day) for day, items in enumerate(days) for item in items))
    toys = source({"Toys_5.json.gz": reviews, "meta_Toys.json.gz": packed({"asin": "LATE", "title": "Kite"})})
    toys.ingest(layout)
    toys.split(SplitSettings(), layout)
    assert rows(layout, "items", "item_id", "known") == [("007", True), ("B2", True), ("LATE", False)]
