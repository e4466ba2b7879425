"""A catalogue's stock column."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from windowshop.storage.autoconfig.propose import propose
from windowshop.storage.errors import DataError

YES = "TRUE|true|Yes|y|1|1.0|1E+03|1,250|1 250|0.5|10+|>10|3 pcs|In Stock|in_stock|instock|onbackorder|pre-order|WAHR"
NO = "FALSE|No|n|0|0.0|0,00|3-|(2)|0 in stock|Out of stock|out_of_stock|OUTOFSTOCK|Not in stock|sold-out|Unavailable"
SHOPIFY = """Handle,Variant SKU,Variant Price,Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy
hat,HAT-S,9,shopify,0,deny
hat,HAT-L,9,shopify,4,deny
hat,HAT-X,9,shopify,,deny
mug,MUG,9,shopify,-1,deny
mug,,,,,
card,CARD,9,,0,deny
sofa,SOFA,9,shopify,0,continue
"""


@pytest.fixture(autouse=True)
def events(shop):
    return shop.write("events.csv", "user,item,time\nu,MUG,2024-03-01\n")


def catalogue(shop, cells, column="stock"):
    rows = [f'{number or "MUG"},"{cell}"' for number, cell in enumerate(cells)]
    return shop.write("items.csv", "\n".join([f"item,{column}", *rows]))


def stock(shop, cells, column="stock", **keys):
    catalogue(shop, cells, column)
    notes = shop.ingest(items={"in_stock": column, **keys}, max_rejected=0.05).notes
    return shop.products("in_stock"), " ".join(notes)


def test_stock_as_shops_write_it(shop):
    yes, no = [*YES.split("|"), "https://schema.org/InStock"], [*NO.split("|"), "http://schema.org/OutOfStock"]
    found, notes = stock(shop, [*yes, *no, "", "NULL"])
    assert found == [True] * len(yes) + [False] * len(no) + [None, None]
    assert "16 of 38 products are out of stock" in notes and "(2) count as in stock" in notes


@pytest.mark.parametrize("cells", [[True, False, None], [7, 0, None], [7.0, -2.0, float("nan")]])
def test_typed_columns(shop, cells):
    pq.write_table(pa.table({"item": ["MUG", "b", "c"], "stock": cells}), shop.project / "items.parquet")
    shop.ingest(items={"path": "items.parquet", "in_stock": "stock"})
    assert shop.products("in_stock") == [True, False, None]


@pytest.mark.parametrize("cell", ["soon", "0-5", "<5", "2024-03-01", "yes?", "x"])
def test_an_unclear_cell_stops_the_run_with_its_row(shop, cell):
    with pytest.raises(DataError, match=r'Row 3 of items\.csv has ".+" in "stock".*out_of_stock') as error:
        stock(shop, ["yes", cell])
    assert cell in str(error.value)


def test_a_shop_may_name_the_values_that_mean_out_of_stock(shop):
    found, notes = stock(shop, ["Soon", "plenty", "0.0", "-1", ""], out_of_stock=["soon", 0, "gnoe"])
    assert found == [False, True, False, True, None] and '"gnoe"' in notes
    with pytest.raises(ValidationError, match="set that too"):
        shop.source(items={"out_of_stock": "soon"})


def test_a_column_that_may_mean_the_opposite_is_not_guessed(shop):
    with pytest.raises(DataError, match="what is not in stock"):
        stock(shop, ["true", "false"], "Sold out")
    assert stock(shop, ["true", "false"], "Sold out", out_of_stock="true")[0] == [False, True]
    with pytest.raises(DataError, match="-1 may mean yes"):
        stock(shop, ["-1", "0"])
    found, notes = stock(shop, ["-1", "3"])
    assert found == [False, True] and "unlimited" in notes


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"item": None}, [True, False, True, True]),
        ({"item": "Variant SKU", "price": "Variant Price"}, [False, True, None, False, True, True]),
    ],
)
def test_a_shopify_product_is_in_stock_if_a_variant_can_be_bought(shop, keys, expected):
    shop.write("items.csv", SHOPIFY)
    assert "-1" not in " ".join(shop.ingest(items=keys, keys={"merge": []}).notes)
    assert shop.products("in_stock") == expected


def test_init_proposes_a_column_that_it_can_read_and_describes_one_that_it_cannot(shop, events):
    def proposed(items):
        proposal = propose(events, items, shop.project)
        return proposal.items.get("in_stock"), proposal.comments.get("items.in_stock")

    assert proposed(shop.write("items.csv", SHOPIFY))[0] == "Variant Inventory Qty"
    assert proposed(catalogue(shop, ["in stock", "out of stock"], "Availability"))[0] == "Availability"
    assert proposed(catalogue(shop, ["0", "0"])) == (None, None)  # a shop that does not count its stock
    column, comment = proposed(catalogue(shop, ["yes", "soon"]))
    assert column is None and '"stock" holds "soon"' in comment
