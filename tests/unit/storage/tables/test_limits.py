"""The limits on a line's length and a record's nesting."""

import gzip

import pytest

from windowshop.storage.errors import DataError
from windowshop.storage.tables.limits import MAX_LINE_BYTES, MAX_NESTING, read_lines, too_deep


def test_lines_are_numbered_and_bounded(shop):
    assert list(read_lines(shop.write("a.gz", gzip.compress(b"a\r\n\nb")))) == [(1, b"a"), (3, b"b")]
    with pytest.raises(DataError, match="Line 2 of long"):
        list(read_lines(shop.write("long", b"a\n" + b"b" * (MAX_LINE_BYTES + 1))))


def test_nesting_counts_only_brackets_outside_strings():
    assert too_deep(b"[" * (MAX_NESTING + 1))
    assert not too_deep(b"[" * MAX_NESTING + b"]" * MAX_NESTING + b"[]" * 500)
    assert not too_deep(b'{"a": "it\'s \\"' + b"[" * 500 + b'"}')
