"""Files beyond the stated limits are refused, within a cap on memory and time."""

import gzip
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from windowshop.storage.errors import DataError
from windowshop.storage.tables.limits import MAX_LINE_BYTES, MAX_NESTING, read_lines, too_deep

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
    book.save(shop.home / "sparse.xlsx")
    with zipfile.ZipFile(shop.home / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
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
    run = subprocess.run(command, cwd=shop.home, capture_output=True, text=True, timeout=300, check=True)
    for line, message in zip(run.stdout.splitlines(), expected.values(), strict=True):
        assert message in line


def test_lines_are_numbered_and_bounded(shop):
    assert list(read_lines(shop.write("a.gz", gzip.compress(b"a\r\n\nb")))) == [(1, b"a"), (3, b"b")]
    with pytest.raises(DataError, match="Line 2 of long"):
        list(read_lines(shop.write("long", b"a\n" + b"b" * (MAX_LINE_BYTES + 1))))


def test_nesting_counts_only_brackets_outside_strings():
    assert too_deep(b"[" * (MAX_NESTING + 1))
    assert not too_deep(b"[" * MAX_NESTING + b"]" * MAX_NESTING + b"[]" * 500)
    assert not too_deep(b'{"a": "it\'s \\"' + b"[" * 500 + b'"}')
