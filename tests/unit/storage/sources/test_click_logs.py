import gzip
import hashlib
import io
import tarfile
import zipfile
from datetime import datetime

import loopback
import py7zr
import pytest
from pydantic import ValidationError
from split_data import read_items, read_sessions

from windowshop.storage.errors import DataError
from windowshop.storage.schemas import EVENTS, PRODUCTS
from windowshop.storage.sessions.protocols import SplitSettings
from windowshop.storage.sources.clicks.diginetica import DigineticaSource
from windowshop.storage.sources.clicks.yoochoose import YoochooseSource
from windowshop.storage.store.disk import read_table
from windowshop.storage.store.layout import Layout
from windowshop.storage.tables import limits

NAME = "yoochoose-clicks.dat"
# Four sessions a day for ten days.
CLICKS = "".join(
    f"{number},2014-04-{1 + number // 4:02}T{number % 4:02}:00:0{second}.250Z,{item},{category}\r\n"
    for number in range(40)
    for second, (item, category) in enumerate([(214500 + number % 2, 0), (214502, "S")])
).encode()
VIEWS = """1;NA;30;900;2016-05-09
1;NA;10;80;2016-05-09
1;NA;20;1000;2016-05-10
2;5;20;1;2016-05-11
2;5;10;2;2016-05-11
3;NA;10;7;2016-05-12
3;NA;40;6;2016-05-12
"""


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path, "clicks")


def yoochoose(**keys):
    return YoochooseSource(source="yoochoose", **keys)


def packed(kind, files):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
    elif kind == "7z":
        with py7zr.SevenZipFile(buffer, "w") as archive:
            for name, data in files.items():
                archive.writestr(data, name)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for name, data in files.items():
                info = tarfile.TarInfo(name)
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def test_yoochoose(layout):
    (layout.project / NAME).write_bytes(CLICKS)
    report = yoochoose(path=".").ingest(layout)
    assert (report.events, report.products, report.rejected) == (80, 3, {})
    events = read_table(layout.table("events"))
    assert events.schema.types == EVENTS.types
    assert read_table(layout.table("products")).schema.types == PRODUCTS.types
    second = (None, "0", "214502", datetime(2014, 4, 1, 0, 0, 1, 250_000), None, None, NAME, 2)
    assert tuple(events.to_pylist()[1].values()) == second


@pytest.mark.parametrize(
    ("protocol", "fraction", "parts"),
    [
        ("default", "full", [28, 8, 4]),
        ("default", "1/4", [7, 2, 1]),
        ("srgnn", "full", [32, 3, 4]),  # one session ends exactly a day before the last
        ("srgnn", "1/4", [7, 1, 4]),
    ],
)
def test_yoochoose_fractions_and_last_day(layout, protocol, fraction, parts):
    (layout.project / NAME).write_bytes(CLICKS)
    source = yoochoose(path=NAME, fraction=fraction)
    source.ingest(layout)
    assert list(source.split(SplitSettings(protocol=protocol), layout).parts.values()) == parts
    assert read_table(layout.table("sessions"))["time"][-1].as_py().day == 10


def test_bad_clicks_are_rejected_with_their_lines(layout):
    (layout.project / "renamed.gz").write_bytes(gzip.compress(CLICKS + b"9,soon,1,0\n9,2014-04-01T00:00:00Z,,0\n"))
    report = yoochoose(path="renamed.gz").ingest(layout)
    assert (report.events, report.rejected) == (80, {"the time cannot be read": 1, "no item": 1})
    assert '81,"the time cannot be read","9 1 soon"' in report.rejected_file.read_text()
    with pytest.raises(DataError, match="max_rejected"):
        yoochoose(path="renamed.gz", max_rejected=0).ingest(layout)


@pytest.mark.parametrize("kind", ["zip", "tar.gz", "7z"])
def test_an_archive_is_unpacked_once(layout, kind):
    files = {f"a/older/{NAME}": b"wrong", f"data/{NAME}": CLICKS, "data/yoochoose-buys.dat": b"unused"}
    (layout.project / "archive").write_bytes(packed(kind, files))
    (path,) = yoochoose(path="archive").fetch(layout)
    assert path.read_bytes() == CLICKS
    assert [file for file in layout.store.rglob("*") if file.is_file()] == [path]
    made = path.stat().st_mtime_ns
    assert yoochoose(path="archive").ingest(layout).events == 80
    assert path.stat().st_mtime_ns == made


@pytest.mark.parametrize("kind", ["zip", "tar.gz", "7z"])
def test_bad_archives_are_refused(layout, kind, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED_BYTES", 100_000)
    for message, data in {
        "cannot be unpacked": packed(kind, {NAME: CLICKS})[:-60],
        f"holds no {NAME}": packed(kind, {"other.dat": CLICKS}),
        "unpacks to more than": packed(kind, {NAME: bytes(2_000_000)}),
    }.items():
        (layout.project / "archive").write_bytes(data)
        with pytest.raises(DataError, match=message):
            yoochoose(path="archive").fetch(layout)
    assert not [file for file in layout.store.rglob("*") if file.is_file()]


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_a_member_cannot_choose_where_it_lands(layout, kind):
    (layout.project / "archive").write_bytes(packed(kind, {f"../../../{NAME}": CLICKS}))
    (path,) = yoochoose(path="archive").fetch(layout)
    assert list(layout.project.rglob(NAME)) == [path]
    assert path.parent.parent == layout.downloads / "unpacked"


def test_a_url_is_downloaded_once(layout):
    archive = packed("7z", {NAME: CLICKS})
    with loopback.serve({"data.7z": archive}) as server:
        source = yoochoose(url=server.url("data.7z"), sha256=hashlib.sha256(archive).hexdigest())
        source.fetch(layout)
        assert source.ingest(layout).events == 80
        assert server.hits["data.7z"] == 1


def test_a_missing_file_is_named(layout):
    with pytest.raises(DataError, match="nowhere does not exist"):
        yoochoose(path="nowhere").fetch(layout)


@pytest.mark.parametrize(
    "keys", [{}, {"path": "a", "url": "b"}, {"path": "http://a"}, {"path": "a", "sha256": "0" * 64}]
)
def test_one_place_must_be_given(keys):
    with pytest.raises(ValidationError):
        yoochoose(**keys)


@pytest.mark.parametrize(
    "header", ["sessionId;userId;itemId;timeframe;eventdate\n", "session_id;user_id;item_id;timeframe;eventdate\n"]
)
def test_diginetica(layout, header):
    (layout.project / "train-item-views.csv").write_text(header + VIEWS + "4;NA;10;NA;2016-05-12\n")
    source = DigineticaSource(source="diginetica", path="train-item-views.csv", max_rejected=0.5)
    assert "no products.csv" in source.ingest(layout).notes[-1]

    (layout.project / "product-categories.csv").write_text("itemId;categoryId\n10;7\n20;NA\n10;8\n99;7\n")
    (layout.project / "products.csv").write_text("itemId;pricelog2;product.name.tokens\n10;5;1,2\n20;0;3\n30;x;4,5,6\n")
    report = source.ingest(layout)
    source.split(SplitSettings(), layout)

    assert report.rejected == {"timeframe is not a number": 1, "pricelog2 cannot be read": 1}
    assert read_sessions(layout) == [["10", "30", "20"], ["20", "10"], ["40", "10"]]
    assert set(read_table(layout.table("events"))["user"].to_pylist()) == {None, "5"}
    described = {item: (row["category"], row["price"], row["text"]) for item, row in read_items(layout).items()}
    assert described == {"10": ("7", 32.0, None)} | dict.fromkeys(["20", "30", "40"], (None, None, None))


def test_a_diginetica_session_stays_whole_when_its_user_changes(layout):
    views = VIEWS.replace("2;5;10", "2;6;10")
    (layout.project / "train-item-views.csv").write_text("sessionId;userId;itemId;timeframe;eventdate\n" + views)
    source = DigineticaSource(source="diginetica", path=".")
    source.ingest(layout)
    source.split(SplitSettings(), layout)
    assert read_sessions(layout, "validation") == [["20", "10"]]
