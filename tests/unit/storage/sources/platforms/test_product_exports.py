"""Each platform's product export goes through `init` and a run as it is."""

import pytest

from windowshop.storage.autoconfig.propose import propose
from windowshop.storage.net.private_urls import reveal_urls
from windowshop.storage.sources.shop.platforms import PRODUCT_EXPORTS, recognise
from windowshop.storage.store.disk import read_table
from windowshop.storage.tables.formats import open_tables
from windowshop.storage.tables.settings import TableSettings

CDN = "https://cdn.example.com"


def read(shop, platform, export, logged, merge=("variants",), **keys):
    """Return each product's offered, in_stock, price and image. `logged` maps IDs in the events to their products."""
    rows = [f"v{number // 2},{item},2024-03-01 09:00:{number:02}" for number, item in enumerate(logged)]
    events = shop.write("events.csv", "\n".join(["visitor,item,time", *rows]))
    proposal = propose(events, shop.write("items.csv", export), shop.project)
    assert platform in proposal.comments["items.path"]
    proposal.items |= keys
    assert shop.run(proposal, merge=merge).unmatched_events == 0
    assert shop.events("item_id") == list(logged.values())
    products = zip(shop.listing("offered"), shop.products("item_id", "in_stock", "price", "image"), strict=True)
    return {item: (offered, *others) for offered, (item, *others) in products}


def categories(shop):
    return shop.listing("categories")[0]


def attributes(shop):
    return {(one["name"], one["value"]) for one in shop.listing("attributes")[0]}


SHOPIFY_HEADERS = (
    "Handle,Title,Type,Product Category,Published,Status,Option1 Name,Option1 Value,Variant SKU,Variant Barcode,"
    "Variant Price,Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Image Src,Variant Image",
    "URL handle,Title,Type,Product category,Published on online store,Status,Option1 name,Option1 value,SKU,"
    "Variant Barcodes,Price,Inventory tracker,Inventory quantity,Continue selling when out of stock,"
    "Product image URL,Variant image URL",
)
SHOPIFY = f"""
hat,Hat,,Apparel > Hats,TRUE,Active,Colour,Red,HAT-R,ean:4001; upc:4002,20.00,shopify,0,DENY,{CDN}/1.jpg,{CDN}/red.jpg
hat,,,,,,,Blue,HAT-B,'04003,22.00,shopify,3,DENY,{CDN}/2.jpg,
hat,,,,,,,,,,,,,,{CDN}/3.jpg,
mug,Mug,Mugs,,true,active,Title,Default Title,MUG,,8.00,shopify,-2,deny,,
map,Map,Prints,,true,active,Title,Default Title,MAP,,5.00,,,,,
pot,Pot,Pots,,true,draft,Title,Default Title,POT,,9.00,shopify,0,continue,,
pan,Pan,Pots,,false,active,Title,Default Title,PAN,,7.00,shopify,1,deny,,
"""


@pytest.mark.parametrize("header", SHOPIFY_HEADERS, ids=["older", "newer"])
def test_shopify(shop, header):
    logged = {"HAT-R": "hat", "4002": "hat", "04003": "hat", "mug": "mug", "POT": "pot"}
    assert read(shop, "Shopify", header + SHOPIFY, logged) == {
        "hat": (True, True, 20, f"{CDN}/1.jpg"),
        "mug": (True, False, 8, None),
        "map": (True, True, 5, None),
        "pot": (False, True, 9, None),
        "pan": (False, True, 7, None),
    }
    assert shop.products("category")[:2] == ["Apparel > Hats", "Mugs"]
    assert attributes(shop) == {("Colour", "Red"), ("Colour", "Blue")}


def test_a_shopify_variant_has_its_own_photo_or_else_the_first_of_its_product(shop):
    products = read(shop, "Shopify", SHOPIFY_HEADERS[0] + SHOPIFY, {"HAT-B": "HAT-B"}, merge=(), item="Variant SKU")
    assert products["HAT-R"] == (True, False, 20, f"{CDN}/red.jpg")
    assert products["HAT-B"] == (True, True, 22, f"{CDN}/1.jpg")


WOOCOMMERCE = rf"""ID,Type,SKU,Name,Published,Visibility in catalog,Description,Date sale price starts,In stock?,Sale price,Regular price,Categories,Images,Parent,Attribute 1 name,Attribute 1 value(s)
11,variable,12,Hat,1,visible,'- warm\n- soft,,1,,,"Wear > Hats, Gifts\, small","{CDN}/1.jpg, {CDN}/2.jpg",,Size,"S, L"
12,simple,MUG,Mug,1,visible,,2090-01-01 0:00:00,backorder,6,8,Home,,,,
13,variation,HAT-S,Hat - S,1,visible,,,0,,20,,,12,Size,S
14,variation,HAT-L,Hat - L,1,visible,,,1,18,22,,,12,Size,L
15,variable,,Cap,1,visible,,,1,,,Wear,,,,
16,variation,,Cap - S,1,visible,,,0,,9,,,id:15,,
17,variation,,Cap - L,0,visible,,,1,,10,,,id:15,,
18,simple,POT,Pot,'-1,visible,,,1,0,9,Home,,,,
19,simple,PAN,Pan,1,hidden,,,1,,7,Home,,,,
"""  # noqa: E501


def test_woocommerce(shop):
    assert read(shop, "WooCommerce", WOOCOMMERCE, {"HAT-S": "12", "MUG": "MUG", "POT": "POT", "16": "15"}) == {
        "12": (True, True, 18, f"{CDN}/1.jpg"),
        "MUG": (True, True, 8, None),
        "15": (True, False, 9, None),
        "POT": (False, True, 9, None),
        "PAN": (False, True, 7, None),
    }
    assert shop.products("text")[0] == "Hat. - warm - soft"
    assert categories(shop) == ["Wear > Hats", "Gifts, small"]
    assert attributes(shop) == {("Size", "S"), ("Size", "L")}


def test_a_woocommerce_parent_is_named_by_its_sku_even_where_that_is_another_products_id(shop):
    products = read(shop, "WooCommerce", WOOCOMMERCE, {"13": "11", "14": "11", "12": "12", "17": "15"}, item="ID")
    assert [products[item][2] for item in ("11", "12")] == [18, 8]


MAGENTO = r"""sku,store_view_code,attribute_set_code,categories,name,product_online,visibility,price,special_price,special_price_to_date,url_key,base_image,additional_attributes,qty,is_in_stock,manage_stock,use_config_manage_stock,configurable_variations
HAT-S,,Default,,Hat-S,1,Not Visible Individually,20,,,small-hat,no_selection,size=S,0,0,1,1,
HAT-L,,Default,,Hat-L,1,Not Visible Individually,22,18,12/31/60,large-hat,,"size=L,material=Wool|Silk",4,1,1,1,
HAT,,Default,"Root,Root/Wear/Hats,Root/In\/Out",Hat,1,"Catalog, Search",30,,,wool-hat,/h/a/hat.jpg,,0,1,1,1,"sku=HAT-S,size=S|sku=HAT-L,size=L"
MUG,de,Default,,Becher,,,,5,,,,,,,,,
MUG,,Default,Root/Home,Mug,1,Catalog,8,,,blue-mug,no_selection,,0,0,0,0,
POT,,Default,Root/Home,Pot,2,"Catalog, Search",9,4,3/4/19,pot,,,0,0,1,1,
LID,,Default,,Lid,1,Not Visible Individually,2,,,tin-lid,,,9,1,1,1,
"""  # noqa: E501


def test_magento(shop):
    logged = {"HAT-S": "HAT", "wool-hat": "HAT", "MUG": "MUG", "LID": "LID"}
    assert read(shop, "Magento", MAGENTO, logged, image="base_image") == {
        "HAT": (True, True, 18, "h/a/hat.jpg"),
        "MUG": (True, True, 8, None),
        "POT": (False, False, 9, None),
        "LID": (False, True, 2, None),
    }
    assert shop.products("text")[:2] == ["Hat", "Mug"]
    assert categories(shop)[:2] == ["Wear > Hats", "In/Out"]
    assert attributes(shop) == {("size", "S"), ("size", "L"), ("material", "Wool"), ("material", "Silk")}


BIGCOMMERCE_MODERN = f"""Item,ID,Name,SKU,Options,Inventory Tracking,Current Stock,Price,Sale Price,Categories,Is Visible,Internal Image URL (Export),Image is Thumbnail
Product,1,Hat,HAT,,variant,0,20.00,18.00,23;18,TRUE,,
Variant,2,,HAT-S,Type=Swatch|Name=Colour|Value=Red[#ff0000]Type=Radio|Name=Size|Value=S,,0,,,,,,
Variant,3,,HAT-L,Type=Radio|Name=Size|Value=L,,4,,,,,,
Image,4,,,,,,,,,,{CDN}/2.jpg,FALSE
Image,5,,,,,,,,,,{CDN}/1.jpg,TRUE
Product,2,Mug,MUG,,none,0,8.00,0.00,19,TRUE,,
Variant,6,,MUG-S,,,0,,,,,,
Product,3,Pot,POT,,product,0,9.00,0.00,19,FALSE,,
"""  # noqa: E501
BIGCOMMERCE_BULK_EDIT = f"""Item Type,Product ID,Product Name,Product Code/SKU,Price,Sale Price,Allow Purchases?,Product Visible?,Track Inventory,Current Stock Level,Category,Product Image URL - 1
Product,1,Hat,HAT,20.00,18.00,Y,Y,by option,0,Wear/Hats;Gifts,{CDN}/1.jpg
  SKU,2,"[CS]Colour=Red:#ff0000,[RB]Size=S",HAT-S,,,,,,0,,
  SKU,3,[RB]Size=L,HAT-L,,,,,,4,,
  Rule,4,,HAT-L,[ADD]2.00,,Y,Y,,,,{CDN}/2.jpg
Product,2,Mug,MUG,8.00,0.00,Y,Y,none,0,Home,
Product,3,Pot,POT,9.00,0.00,N,Y,by product,0,Home,
"""  # noqa: E501
BIGCOMMERCE_DEFAULT = f"""Product ID,Code,Name,Retail Price,Sale Price,Calculated Price,Allow Purchases,Product Visible,Product Inventoried,Stock Level,Category Details,Images
1,HAT,Hat,25.00,18.00,18.00,Y,Y,Y,4,"Category Name: Hats, Category Path: Wear/Hats|Category Name: Gifts, Category Path: Gifts","Product Image File: 1.jpg, Product Image URL: {CDN}/1.jpg|Product Image File: 2.jpg, Product Image URL: {CDN}/2.jpg"
2,MUG,Mug,0.00,0.00,8.00,Y,Y,N,0,,
3,POT,Pot,0.00,0.00,9.00,Y,N,Y,0,,
"""  # noqa: E501
HAT_OPTIONS = {("Colour", "Red"), ("Size", "S"), ("Size", "L")}


@pytest.mark.parametrize(
    ("export", "sku", "paths", "options"),
    [
        (BIGCOMMERCE_MODERN, "HAT-S", ["23", "18"], HAT_OPTIONS),
        (BIGCOMMERCE_BULK_EDIT, "HAT-S", ["Wear > Hats", "Gifts"], HAT_OPTIONS),
        (BIGCOMMERCE_DEFAULT, "HAT", ["Wear > Hats", "Gifts"], set()),
    ],
    ids=["modern", "bulk edit", "default"],
)
def test_bigcommerce(shop, export, sku, paths, options):
    assert read(shop, "BigCommerce", export, {sku: "HAT", "MUG": "MUG", "POT": "POT", "2": "MUG"}) == {
        "HAT": (True, True, 18, f"{CDN}/1.jpg"),
        "MUG": (True, True, 8, None),
        "POT": (False, False, 9, None),
    }
    assert (categories(shop), attributes(shop)) == (paths, options)


@pytest.mark.parametrize(
    ("header", "statuses", "offered"),
    [
        ("ID;Image;Name;Reference;Category;Base price;Final price;Quantity;Status", "110", [True, True, False]),
        (
            "Product ID;Image;Name;Reference;Category;Price (tax excl.);Price (tax incl.);Quantity;Status",
            "010",
            [True] * 3,
        ),
    ],
    ids=["status says active", "status says sold out"],
)
def test_prestashop_list(shop, header, statuses, offered):
    rows = f"1;{CDN}/1.jpg;Hat;HAT;Hats, caps;15.000000;18;4", "2;;Mug;MUG;Home;6.670000;8;0", "3;;Pot;;Home;7.5;9;2"
    export = "\n".join([header, *map(";".join, zip(rows, statuses, strict=True))])
    assert read(shop, "PrestaShop", export, {"1": "1", "2": "2", "3": "3", "HAT": "1"}) == {
        "1": (offered[0], True, 18, f"{CDN}/1.jpg"),
        "2": (offered[1], False, 8, None),
        "3": (offered[2], True, 9, None),
    }
    assert categories(shop) == ["Hats, caps"]


PRESTASHOP = f"""Product ID;Active (0/1);Name *;Categories (x,y,z...);Price tax excluded;Discount amount;Discount percent;Discount to (yyyy-mm-dd);Reference #;EAN13;Quantity;Visibility;Image URLs (x,y,z...);Feature(Name:Value:Position);Out of stock action
1;1;Hat;Wear,Gifts;20.00;;10;;HAT;4001;4;both;{CDN}/1.jpg,{CDN}/2.jpg;Colour:Red:1,Size:S:2;2
2;1;Mug;Home;8.50;2;;2018-12-31;MUG;;0;;;;1
3;0;Pot;Home;10.25;1.25;;;POT;;0;both;;;0
4;1;Pan;Home;7.00;;;;PAN;;1;none;;;0
"""  # noqa: E501


@pytest.mark.parametrize("decimal", ".,")
def test_prestashop_import_template(shop, decimal):
    export = PRESTASHOP
    for cents in "00", "50", "25":
        export = export.replace(f".{cents};", f"{decimal}{cents};")
    assert read(shop, "PrestaShop", export, {"1": "1", "2": "2", "3": "3", "PAN": "4", "4001": "1"}) == {
        "1": (True, True, 18, f"{CDN}/1.jpg"),
        "2": (True, True, 8.5, None),
        "3": (False, False, 9, None),
        "4": (False, True, 7, None),
    }
    assert (categories(shop), attributes(shop)) == (["Wear", "Gifts"], {("Colour", "Red"), ("Size", "S")})


WIX_OLDER = """\ufeffhandleId,fieldType,name,productImageUrl,collection,sku,price,surcharge,visible,discountMode,discountValue,inventory,productOptionName1,productOptionDescription1
hat,Product,Hat,a1~mv2.jpg;a2~mv2.jpg,wear;gifts,,20.0,,true,PERCENT,10.0,InStock,Colour,"#ff0000:Red;rgb(0,0,255):Blue"
hat,Variant,,,,HAT-R,,,true,,,0,,#ff0000:Red
hat,Variant,,,,HAT-B,,2.0,true,,,4,,"rgb(0,0,255):Blue"
mug,Product,Mug,,home,,0.0,,true,PERCENT,0.0,InStock,,
mug,Variant,,,,MUG-S,,8.0,true,,,OutOfStock,,
mug,Variant,,,,MUG-L,,9.0,false,,,5,,
pot,Product,Pot,,home,POT,10.0,,false,AMOUNT,1.0,InStock,,
"""  # noqa: E501
WIX_NEWER = """\ufeffhandle,fieldType,name,visible,categorySlugs,media,price,strikethroughPrice,inventory,preOrderEnabled,sku,productOptionName1,productOptionChoices1
hat,PRODUCT,Hat,TRUE,wear;gifts,,,,,,,Colour,#ff0000:Red;#0000ff:Blue
hat,VARIANT,,TRUE,,,18,20,0,,HAT-R,Colour,Red
hat,VARIANT,,TRUE,,,20,,IN_STOCK,,HAT-B,Colour,Blue
hat,MEDIA,,,,a1~mv2.jpg,,,,,,,
hat,MEDIA,,,,a2~mv2.jpg,,,,,,,
mug,PRODUCT,Mug,TRUE,home,,8,,OUT_OF_STOCK,FALSE,MUG-S,,
pot,PRODUCT,Pot,FALSE,home,,9,,0,TRUE,POT,,
"""  # noqa: E501


@pytest.mark.parametrize("export", [WIX_OLDER, WIX_NEWER], ids=["older", "newer"])
def test_wix(shop, export):
    assert read(shop, "Wix", export, {"HAT-R": "hat", "HAT-B": "hat", "MUG-S": "mug", "pot": "pot"}) == {
        "hat": (True, True, 18, "https://static.wixstatic.com/media/a1~mv2.jpg"),
        "mug": (True, False, 8, None),
        "pot": (False, True, 9, None),
    }
    assert (categories(shop), attributes(shop)) == (["wear", "gifts"], {("Colour", "Red"), ("Colour", "Blue")})


FIELDS = (
    "id,title,availability,price,sale_price,sale_price_effective_date,image_link,item_group_id,gtin,product_type,status"
)
INSTRUCTIONS = ",".join(f"# Optional | What to write in column {number}." for number in range(11))
FEED = f"""HAT-S,Hat S,out of stock,20.00 USD,,,{CDN}/1.jpg,HAT,4001,Wear > Hats,active
HAT-L,Hat L,available for order,22.00 USD,18.00 USD,2020-01-01T00:00Z/2090-01-01T00:00Z,{CDN}/2.jpg,HAT,,Wear > Hats,
MUG,Mug,mark_as_sold,8.00 USD,6.00 USD,2020-04-01T09:30-08:00/2020-05-01T23:59-08:00,,,,Home,active
POT,Pot,preorder,9.00 USD,,,,,,Home,archived"""


def as_xml(rows):
    pairs = (zip(FIELDS.split(","), row.replace(">", "&gt;").split(","), strict=True) for row in rows.splitlines())
    items = ("".join(f"<g:{name}>{cell}</g:{name}>" for name, cell in cells if cell) for cells in pairs)
    channel = "<title>Shop</title>" + "".join(f"<item>{item}</item>" for item in items)
    return f'<?xml version="1.0"?><rss xmlns:g="http://base.google.com/ns/1.0"><channel>{channel}</channel></rss>'


@pytest.mark.parametrize(
    "export",
    [
        f"{FIELDS.replace('_', ' ')}\n{FEED}".replace(",", "\t"),
        as_xml(FEED),
        f"{INSTRUCTIONS}\n{FIELDS}\n{FEED}",
        f"{FIELDS}\n{INSTRUCTIONS}\n{FEED}",
    ],
    ids=["tsv", "xml", "instructions above", "instructions below"],
)
def test_google_and_meta_feeds(shop, export):
    assert read(shop, "Google Merchant or Meta", export, {"HAT-S": "HAT", "POT": "POT", "4001": "HAT"}) == {
        "HAT": (True, True, 18, f"{CDN}/1.jpg"),
        "MUG": (True, False, 8, None),
        "POT": (False, True, 9, None),
    }
    assert categories(shop) == ["Wear > Hats"]


@pytest.mark.parametrize(
    ("column", "cell"), [("categories:token_seq", "'Hats', \"Men's\""), ("class:token_seq", "Hats Men's")]
)
def test_recbole_items(shop, column, cell):
    export = f"item_id:token\ttitle:token\t{column}\tprice:float\n7\tWool hat\t{cell}\t18\n8\tMug\t\t\n"
    assert read(shop, "RecBole", export, {"7": "7", "8": "8"})["7"] == (True, None, 18, None)
    assert (shop.products("text"), categories(shop)) == (["Wool hat", "Mug"], ["Hats", "Men's"])


@pytest.mark.parametrize(
    "header",
    [
        "sku,name,regular_price,sale_price,in_stock,published,is_featured",
        "item,sku,name,track_inventory,current_stock,is_visible",
        "item_type,product_sku,product_name,price",
        "id,reference,name,final_price,status",
        "id,title,link,availability,price",
        "handle,title,sku,price,description",
    ],
)
def test_an_ordinary_catalogue_is_no_platforms_export(shop, header):
    (table,) = open_tables([shop.write("items.csv", f"{header}\n{header.upper()}\n")], TableSettings(path="."))
    assert recognise(PRODUCT_EXPORTS, table) is None


@pytest.mark.parametrize(
    "export",
    [
        "Handle,Title,Variant SKU,Variant Price,Image Src\nHAT,Hat,H,5,{1}\nHAT,,,,{2}\nHAT,,,,{3}",
        'ID,SKU,Name,Published,Visibility in catalog,Regular price,Images\n1,HAT,Hat,1,visible,5,"{1}, {2}, {3}"',
        'id,title,availability,image_link,additional_image_link\nHAT,Hat,in stock,{1},"{2},{3}"',
        'sku,store_view_code,name,base_image,additional_images\nHAT,,Hat,{1},"{2},{1},{3}"',
        "handleId,fieldType,name,productImageUrl\nHAT,Product,Hat,{1};{2};{3}",
        "Item,ID,Name,SKU,Inventory Tracking,Is Visible,Internal Image URL (Export),Image is Thumbnail\n"
        "Product,1,Hat,HAT,none,TRUE,,\nImage,2,,,,,{2},FALSE\nImage,3,,,,,{1},TRUE\nImage,4,,,,,{3},FALSE",
    ],
)
def test_a_gallery_is_kept_in_its_order_and_without_its_secrets(shop, export):
    urls = [f"{CDN}/{name}" for name in ("", "1.jpg", "2.jpg", "3.jpg?token=secret")]
    keys = {"image": "base_image"} if "base_image" in export else {}
    assert read(shop, "", export.format(*urls), {"HAT": "HAT"}, **keys)["HAT"][-1] == urls[1]
    (gallery,) = read_table(shop.layout.table("gallery"))["images"].to_pylist()
    assert "secret" not in gallery[1] and reveal_urls(gallery, shop.layout) == urls[2:]
