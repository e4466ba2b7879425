"""Oversized input is refused or split within a cap on memory and time."""

import gzip
import subprocess
import sys
import zipfile

import openpyxl
import pytest
from split_data import visit, write_log

from windowshop.storage.sources.amazon.source import AmazonSource
from windowshop.storage.tables.limits import MAX_EXPANSION

HEADER = b"user,item,time\n"
MEGABYTE = 1 << 20


CAPPED_RUN = """
import resource, sys
from pathlib import Path

resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20, 1500 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from windowshop.storage.errors import DataError
from windowshop.storage.store.layout import Layout
from windowshop.storage.sources.shop.source import FilesSource

for name in sys.argv[1:]:
    source = FilesSource(source="files", events={"path": name, "user": "user", "item": "item", "time": "time"})
    try:
        print(source.ingest(Layout(Path.cwd(), "shop")))
    except DataError as error:
        print(error)
"""


def test_files_beyond_the_limits_are_refused(shop):
    # Gzip members may follow one another, so a large file is cheap to make.
    shop.write("line.gz", gzip.compress(HEADER) + gzip.compress(b"a" * MEGABYTE) * 4000)
    shop.write("bomb.gz", gzip.compress(HEADER) + gzip.compress(b"u,i,2024-03-01" + b" " * MEGABYTE + b"\n") * 1400)
    shop.write("quote.gz", gzip.compress(HEADER + b'u,i,"') + gzip.compress((b"a" * 1023 + b"\n") * 1024) * 100)
    shop.write("deep.jsonl", '{"a":' * 1_000_000)
    shop.write("wide.csv", HEADER.strip() + b",x" * 100_000)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "user"
    book.save(shop.project / "sparse.xlsx")
    with zipfile.ZipFile(shop.project / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(260 * MEGABYTE))
    expected = {
        "line.gz": "Line 2 of line.gz is longer than the limit of 16 MB",
        "bomb.gz": "unpacks to more than",
        "quote.gz": "Line 2 of quote.gz",
        "deep.jsonl": "nested more than 64 deep",
        "wide.csv": "more than the limit of 16,384 columns",
        "sparse.xlsx": "spans more than the limit",
        "bomb.xlsx": "unpacks to more than 256 MB",
    }
    command = [sys.executable, "-c", CAPPED_RUN, *expected]
    run = subprocess.run(command, cwd=shop.project, capture_output=True, text=True, timeout=300, check=True)
    for line, message in zip(run.stdout.splitlines(), expected.values(), strict=True):
        assert message in line


CAPPED_INGEST = """
import os, pathlib, resource, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # each thread's stack would count against the cap
from windowshop.storage.errors import DataError
from windowshop.storage.store.layout import Layout
from windowshop.storage.sources.amazon.source import AmazonSource
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20, 1500 << 20))
try:
    print(AmazonSource.model_validate_json(sys.argv[2]).ingest(Layout(pathlib.Path(sys.argv[1]), "toys")).rejected)
except DataError as error:
    print(error)
"""


def packed(*lines):
    return gzip.compress(b"".join(line + b"\n" for line in lines), 1)


def repeated(block, times):
    """Gzip members can be joined, so a huge file costs little to make."""
    return gzip.compress(block) * times


OVERSIZED = {
    "line": (lambda: repeated(b"x" * (1 << 20), 4000), ["longer than the limit"]),
    "size": (lambda: repeated(b" " * (1 << 20) + b"\n", 1000), [f"limit of {MAX_EXPANSION} times"]),
    "literals": (
        lambda: packed(b"[" * 10**7, b"-" * 10**6 + b"1", b"1+" * 400_000 + b"1", b"(" + b"1," * 4_000_000 + b")"),
        ["64 deep': 1", "nor a Python literal': 2", "more than 1 MB': 1"],
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize("case", OVERSIZED)
def test_amazon_files_beyond_the_limits_are_refused(shop, case):
    make, messages = OVERSIZED[case]
    shop.write(
        "raw/reviews_Toys_5.json.gz", packed(b'{"reviewerID": "ann", "asin": "007", "unixReviewTime": 1500076800}')
    )
    shop.write("raw/meta_Toys.json.gz", packed(b'{"asin": "007", "title": "Bat"}') + make())
    settings = AmazonSource(
        source="amazon", category="Toys", path="raw", release=2014, max_rejected=1
    ).model_dump_json()
    output = subprocess.check_output([sys.executable, "-c", CAPPED_INGEST, shop.project, settings], text=True)
    assert all(message in output for message in messages), output


CAPPED_SPLIT = """
import os, pathlib, resource, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # each thread's stack would count against the cap
from windowshop.storage.sessions.audit import audit
from windowshop.storage.store.layout import Layout
from windowshop.storage.sessions.protocols import SplitSettings
from windowshop.storage.sessions.build import build_sessions
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20, 1500 << 20))
layout = Layout(pathlib.Path(sys.argv[1]), "shop")
print(build_sessions(layout, SplitSettings(), timezone="UTC", max_rejected=1).events, len(audit(layout)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_long_sessions_fit_a_memory_and_time_cap(shop):
    items = [str(number) for number in range(100_000)]
    events = visit("bot", items, pause=0) + visit("largest", items[:10_000], pause=0)
    write_log(shop.layout, events + [event for day in range(50) for event in visit("wholesaler", items[:1000], day)])
    done = subprocess.run(
        [sys.executable, "-c", CAPPED_SPLIT, shop.project], capture_output=True, text=True, timeout=300
    )
    assert done.stdout.split() == ["60000", "4"], done.stderr
