import gzip

import pytest
from table_cells import cells, opened

from windowshop.storage.errors import DataError
from windowshop.storage.tables import decoding
from windowshop.storage.tables.table import LIST_SEPARATOR

GOOGLE = 'xmlns:g="http://base.google.com/ns/1.0"'
FIELDS = [
    "<g:id>007</g:id><title>Short</title><g:title>Чайник &amp; чашка</g:title>"
    "<g:shipping><g:price>4 EUR</g:price></g:shipping>",
    "<g:id>b</g:id>\n<g:title/><title><![CDATA[<Mug>]]></title>",
]


def each(tag):
    return "\n".join(f"<{tag}>{fields}</{tag}>" for fields in FIELDS)


RSS = f"<rss {GOOGLE}><channel><title>Shop</title><image><url>x</url></image>{each('item')}</channel></rss>"
SAVED = {
    "RSS 2.0": RSS.encode(),
    "RSS 1.0": f"<rdf:RDF><channel><items><li/><li/></items></channel>{each('item')}</rdf:RDF>".encode(),
    "Atom": f'<feed><link href="a"/><link href="b"/><author><name>x</name></author>{each("entry")}</feed>'.encode(),
    "any other": f'<shop><tags><tag id="1"/><tag id="2"/></tags><wares>{each("ware")}</wares></shop>'.encode(),
    "gzip": gzip.compress(RSS.encode()),
    "declared": f'\n<?xml version="1.0" encoding="KOI8-R"?>{RSS}'.encode("koi8-r"),
    "saved again as UTF-8": f'<?xml version="1.0" encoding="windows-1251"?>{RSS}'.encode(),
    "UTF-16": f'<?xml version="1.0" encoding="UTF-8"?>{RSS}'.encode("utf-16"),
}


@pytest.fixture
def feed(tmp_path):
    def write(content):
        (tmp_path / "feed").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "feed"

    return write


@pytest.mark.parametrize("way", SAVED)
def test_every_kind_of_feed_gives_the_same_rows(feed, monkeypatch, way):
    monkeypatch.setattr(decoding, "BLOCK_CHARACTERS", 50)
    path = feed(SAVED[way])
    assert [(table.columns, table.encoding) for table in opened(path)] == [(["id", "title", "shipping.price"], None)]
    assert cells(path, "id", "title", "shipping.price") == [
        (1, "007", "Чайник & чашка", "4 EUR"),
        (2, "b", "<Mug>", None),
    ]


def test_attributes_repeated_elements_and_markup(feed):
    path = feed(
        '<!DOCTYPE feed SYSTEM "absent.dtd"><feed><entry id="1"><link href="/mug"/><kind>Pots, pans</kind>'
        "<kind>Gifts</kind><summary><p>Fine</p><p>caf&eacute;</p></summary></entry></feed>"
    )
    assert cells(path, "id", "link", "link href", "kind", "summary", lists=[3]) == [
        (1, "1", "/mug", "/mug", f"Pots, pans{LIST_SEPARATOR}Gifts", "Fine café")
    ]


def test_an_orders_lines_are_rows(feed):
    path = feed('<orders><order no="7"><item><sku>a</sku></item><item><sku>b</sku></item></order></orders>')
    assert cells(path, "no", "item.sku") == [(1, "7", "a"), (1, "7", "b")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RSS.replace("<g:id>b", "<g:id>b & c"), "line 2 is damaged"),
        (RSS[:-10], "line 3 is damaged, or the file is cut short"),
        ('<!DOCTYPE rss [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><rss>&b;</rss>', "declares an entity"),
        ('<!DOCTYPE rss [<!ENTITY a SYSTEM "other.txt">]><rss>&a;</rss>', "declares an entity"),
        ("<a>" * 100, "nested more than 64 deep"),
        (RSS.replace("Short", "x" * (17 << 20)), "longer than the limit of 16 MB"),
        ('<?xml version="1.0" encoding="rot13"?><a/>', "unknown encoding"),
        ("<!DOCTYPE html><html><body>Sign in<br></body></html>", "is a web page"),
        ("<rss><channel><title>Shop</title></channel></rss>", "is empty"),
    ],
    ids=range(9),
)
def test_a_bad_feed_is_refused(feed, content, message):
    with pytest.raises(DataError, match=message):
        cells(feed(content), "id")
