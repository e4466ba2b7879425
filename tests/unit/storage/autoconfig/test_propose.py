"""`init`'s proposal is right for common exports, and runs as it is."""

import random

import pytest

from windowshop.storage.autoconfig.propose import propose
from windowshop.storage.errors import DataError


def write_rows(shop, name, header, row, count=60):
    return shop.write(name, "\n".join([header, *map(row, range(count))]))


def proposed(shop, events, items=None):
    proposal = propose(events, items, shop.project)
    shop.run(proposal)
    assert proposal.events.pop("path") == events.name
    return proposal


def test_purchases_that_lost_a_leading_zero_with_photos_beside_the_catalogue(shop):
    header = "t_dat,customer_id,article_id,price,sales_channel_id"
    events = write_rows(shop, "e.csv", header, lambda n: f"2020-09-16,c{n // 3},{786022000 + n % 9},0.0508,{n % 2 + 1}")
    header = "article_id,product_code,prod_name,product_type_name,colour_group_name,detail_desc"
    items = write_rows(shop, "data/a.csv", header, lambda n: f"0{786022000 + n},{n},Top,Vest,Red,A jersey top.")
    shop.write("data/images/078/0786022003.jpg", b"")
    proposal = proposed(shop, events, items)
    assert proposal.events == {"user": "customer_id", "item": "article_id", "time": "t_dat", "price": "price"}
    assert proposal.items == {
        "path": "data/a.csv",
        "item": "article_id",
        "text": ["prod_name", "colour_group_name", "detail_desc"],
        "category": "product_type_name",
        "attributes": "colour_group_name",
        "image": "data/images/{article_id:.3}/{article_id}.jpg",
    }
    assert proposal.dataset.get("session") == "day"


def test_invoices_with_cancellations(shop):
    def row(n):
        cancelled = n % 10 == 0
        invoice, quantity = f"{'C' * cancelled}{536365 + n // 3}", -1 if cancelled else 6
        return (
            f"{invoice},8512{n % 7}A,WHITE LANTERN,{quantity},12/{n // 3 + 1}/2010 8:26,2.55,{'17850.0' * (n % 2)},UK"
        )

    header = "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country"
    proposal = proposed(shop, write_rows(shop, "e.csv", header, row))
    assert proposal.events == {
        "user": "CustomerID",
        "session": "InvoiceNo",
        "item": "StockCode",
        "time": "InvoiceDate",
        "date_order": "mdy",
        "price": "UnitPrice",
        "text": ["Description"],
        "drop": {"Quantity": {"below": 0}, "InvoiceNo": {"prefix": "C"}},
    }
    assert proposal.dataset.get("session") is None


def test_a_clickstream_whose_transaction_column_is_mostly_empty(shop):
    def row(n):
        return f"{1433221332117 + n},{n // 4},{'view' if n % 10 else 'transaction'},{n % 9},{'' if n % 10 else 4}"

    proposal = proposed(shop, write_rows(shop, "e.csv", "timestamp,visitorid,event,itemid,transactionid", row))
    assert (proposal.events, proposal.dataset.get("session")) == (
        {"user": "visitorid", "item": "itemid", "time": "timestamp", "type": "event"},
        "30m",
    )
    assert '"view" (90%), "transaction" (10%)' in proposal.comments["events.type"]


def test_a_clickstream_with_sessions_and_removals(shop):
    def row(n):
        kind = "view" if n % 10 else "remove_from_cart"
        return (
            f"2019-10-01 00:00:{n:02} UTC,{kind},{n % 9},2053013555631882655,phones.smart,acme,35.79,{n // 6},s{n // 3}"
        )

    header = "event_time,event_type,product_id,category_id,category_code,brand,price,user_id,user_session"
    assert proposed(shop, write_rows(shop, "e.csv", header, row)).events == {
        "user": "user_id",
        "session": "user_session",
        "item": "product_id",
        "time": "event_time",
        "price": "price",
        "text": ["brand"],
        "category": "category_code",
        "attributes": "brand",
        "type": "event_type",
        "drop": {"event_type": ["remove_from_cart"]},
    }


def test_analytics_events_of_which_some_have_no_item(shop):
    def row(n):
        product = f"view_item,G{n % 7},Mug,Kitchen" if n % 4 else "page_view,(not set),,"
        return f"20240301,{1709287200000000 + n},,{n // 6}.17,{1709287200 + n // 3},{product}"

    header = (
        "event_date,event_timestamp,user_id,user_pseudo_id,ga_session_id,event_name,item_id,item_name,item_category"
    )
    assert proposed(shop, write_rows(shop, "e.csv", header, row)).events == {
        "user": "user_pseudo_id",
        "session": "ga_session_id",
        "item": "item_id",
        "time": "event_timestamp",
        "text": ["item_name"],
        "category": "item_category",
        "type": "event_name",
    }


def test_shopify_orders_and_products(shop):
    header = "Name,Email,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku"
    events = write_rows(shop, "e.csv", header, lambda n: f"#{n // 2},a@b.c,2024-03-01 10:00:00 -0500,1,Hat,9,S{n % 9}")
    header = "Handle,Title,Body (HTML),Type,Variant SKU,Variant Price,Image Src"
    items = write_rows(shop, "p.csv", header, lambda n: f"hat-{n // 2},Hat,,Hats,S{n},9,")
    proposal = proposed(shop, events, items)
    assert (proposal.events["item"], proposal.events["session"]) == ("Lineitem sku", "Name")
    assert (proposal.items["item"], proposal.items["alias"]) == ("Handle", "Variant SKU")
    assert shop.events("item_id")[:3] == ["hat-0", "hat-0", "hat-1"]


def test_unfamiliar_names_are_found_by_their_values(shop):
    chance = random.Random(1)
    header = "Sales report\n\nuser;Tag;Uhr;Lager;Ware"
    events = write_rows(shop, "e.csv", header, lambda n: f"{n};01.03.2024;10:{n:02};{n % 3};{chance.randrange(60)}")
    items = write_rows(shop, "p.csv", "Nr;Was;Datei", lambda n: f"{n};Rote Tasse;{n}.jpg")
    shop.write("fotos/3.jpg", b"")
    proposal = proposed(shop, events, items)
    assert proposal.events == {"user": "user", "item": "Ware", "time": ["Tag", "Uhr"], "date_order": "dmy"}
    assert proposal.items == {"path": "p.csv", "item": "Nr", "text": ["Was"], "image": "Datei", "image_folder": "fotos"}


def test_an_ambiguous_date_order_is_left_to_the_user(shop):
    proposal = propose(shop.write("e.csv", "user,item,date\nu,i,01/02/2024\n"), None, shop.project)
    assert "date_order" not in proposal.events
    assert "01/02/2024" in proposal.comments["events.date_order"]


def test_a_missing_column_is_an_error_that_lists_the_columns(shop):
    with pytest.raises(DataError, match=r'the time of an event. Its columns are: "user", "item", "size"'):
        propose(shop.write("e.csv", "user,item,size\nu,786022008,4\n"), None, shop.project)


def test_a_german_export(shop):
    header = "Bestell-Nr.;Kunden-Nr.;Bestelldatum;Uhrzeit;Artikel-Nr.;Artikelbezeichnung;Warengruppe;Einzelpreis"
    events = write_rows(
        shop, "e.csv", header, lambda n: f"B{n // 3};K{n // 6};01.03.2024;9:15;{n % 5};Müsli;Küche;2,50"
    )
    assert proposed(shop, events).events == {
        "user": "Kunden-Nr.",
        "session": "Bestell-Nr.",
        "time": ["Bestelldatum", "Uhrzeit"],
        "date_order": "dmy",
        "item": "Artikel-Nr.",
        "price": "Einzelpreis",
        "text": ["Artikelbezeichnung"],
        "category": "Warengruppe",
    }


def test_daily_files_are_sampled_beyond_the_first(shop):
    for day, rows in {"01": "", "02": "u,a,02/01/2024,1\n", "13": "u,a,13/01/2024,-1\n"}.items():
        shop.write(f"log/{day}.csv", "user,item,date,quantity\n" + rows)
    proposal = propose(shop.project / "log/*.csv", None, shop.project)
    assert proposal.events["drop"] == {"quantity": {"below": 0}}
    assert proposal.events["date_order"] == "dmy"


def test_a_bad_time_in_a_tiny_file(shop):
    events = shop.write("e.csv", "user,item,time\nu,a,2024-03-01\nu,b,soon\nv,a,2024-03-02\n")
    assert propose(events, None, shop.project).events["time"] == "time"


def test_a_price_stored_as_a_number_is_not_ambiguous(shop):
    events = shop.write("e.jsonl", '{"user": 1, "item": 2, "time": 1709287200, "price": 1.125}')
    assert "events.decimal" not in proposed(shop, events).comments


def test_a_date_order_that_only_a_late_row_settles_is_recorded_and_reads_the_next_export(shop):
    events = write_rows(shop, "e.csv", "user,item,date", lambda n: f"u,a,{1 + n // 5000:02}/02/2024", count=65_000)
    proposal = propose(events, None, shop.project)
    assert proposal.events["date_order"] == "dmy"
    shop.write("e.csv", "user,item,date\nu,a,01/03/2024\n")
    shop.run(proposal)
    assert shop.events("time")[0].month == 3


def test_an_encoding_is_recorded(shop):
    titles = ["Чайник электрический белый", "Шарф шерстяной тёплый", "Фонарь садовый большой"]
    rows = "".join(f"u;{n};2024-03-01;{titles[n % 3]} {n}\n" for n in range(30))
    proposal = propose(shop.write("e.csv", f"user;item;date;title\n{rows}".encode("cp1251")), None, shop.project)
    shop.write("e.csv", "user;item;date;title\nu;a;2024-03-01;Ёж\n".encode("cp1251"))
    shop.run(proposal)
    assert shop.products("text") == ["Ёж"]


def test_fees_are_found_by_name_however_late_they_come(shop):
    titles = ["Brass carriage clock", "Coffee mug", "Manual grinder", "Postage stamp album", "Shipping crate", "Toffee"]
    fees = {"P": "POSTAGE", "77": "Next day delivery", "X": "Marketplace fee", "B": "Adjust bad debt"}
    lines = [f"{n % 6},{titles[n % 6]}" for n in range(60_000)] + [f"{item},{title}" for item, title in fees.items()]
    events = write_rows(shop, "e.csv", "user,date,sku,description", lambda n: f"u,2024-03-01,{lines[n]}", len(lines))
    proposal = proposed(shop, events)
    assert set(proposal.dataset["not_offered"]) == set(fees)
    assert {item for item, offered in shop.listing("item_id", "offered") if not offered} == set(fees)


def test_a_catalogue_of_variants_with_drafts_and_sale_prices(shop):
    events = write_rows(shop, "e.csv", "user,sku,date", lambda n: f"u,s{n % 6},2024-03-01")

    def row(n):
        return f"p{n // 2},s{n},40{n},Thing {n // 2},{'draft' if n > 3 else 'active'},false,{'5' * (n == 0)},9"

    items = write_rows(shop, "p.csv", "product_id,sku,ean,name,status,is_hidden,sale_price,price", row, count=6)
    assert proposed(shop, events, items).items["keep"] == {"status": "active", "is_hidden": "false"}
    assert shop.listing("shown_id", "offered") == [("s0", True), ("s2", True), ("s4", False)]
    assert shop.products("price") == [5.0, 9.0, 9.0] and "401" in shop.listing("aliases")[0]


def test_an_analytics_export_whose_first_rows_name_no_product(shop):
    def row(n):
        return f"{1709287200000000 + n},u{n // 9},{'page_view,' if n < 55_000 else f'view_item,G{n % 7}'}"

    events = write_rows(shop, "e.csv", "event_timestamp,user_pseudo_id,event_name,item_id", row, count=55_020)
    assert proposed(shop, events).events["item"] == "item_id" and len(shop.events("item_id")) == 20


@pytest.mark.parametrize(
    ("logged", "cause"),
    [
        ("user,sku,date\nu,,2024-03-01", '"sku" of e.csv is empty'),
        ("user,sku,date\nu,4.00638E+12,2024-03-01", "A spreadsheet has rounded the IDs"),
        ("user,sku,date\nu,shop_DE_1001,2024-03-01", 'prefix or a suffix: "sku" of e.csv has "shop_DE_1001" where'),
        ("user,sku,date\nu,ZZ,2024-03-01", 'has IDs such as "ZZ", and no column of p.csv has them: "id" has "1001"'),
        ("user,page,date\nu,/home,2024-03-01", "No column of e.csv looks like the product's ID"),
        ("user,sku,date\nu,1001,gestern", '"date" of e.csv holds times such as "gestern"'),
    ],
)
def test_a_failure_names_its_cause(shop, logged, cause):
    with pytest.raises(DataError, match=cause):
        propose(shop.write("e.csv", logged), shop.write("p.csv", "id,name\n1001,Cap\n1002,Mug"), shop.project)


def test_files_that_are_the_wrong_way_round(shop):
    with pytest.raises(DataError, match="wrong way round"):
        propose(
            shop.write("p.csv", "id,name\n1,Cap"), shop.write("e.csv", "user,id,date\nu,1,2024-03-01"), shop.project
        )


@pytest.mark.parametrize(
    ("column", "cells", "offered"),
    [
        ("published", ["2024-01-03", "2024-01-04", ""], [True, True, False]),
        ("deleted", ["2024-01-03", "", ""], [False, True, True]),
        ("active", ["1.0", "0.0", ""], [True, False, True]),
        ("archived", ["f", "t", "f"], [True, False, True]),
        ("status", ["active", "Sold out", "Not active"], [True, False, False]),
        ("status", ["approved", "draft", "sale"], [True, False, True]),
        ("visibility", ["4", "4", "1"], [True, True, True]),  # codes that only the shop can explain
    ],
)
def test_a_status_is_read_as_shops_write_it(shop, column, cells, offered):
    events = write_rows(shop, "e.csv", "user_id,sku,time", lambda n: f"u{n // 3},p{n % 3},2024-03-14")
    proposed(shop, events, write_rows(shop, "i.csv", f"sku,{column}", lambda n: f"p{n},{cells[n]}", 3))
    assert shop.listing("offered") == offered


def test_a_fee_may_lack_a_sku_and_a_product_may_sound_like_a_fee(shop):
    titles = ["Post card", "Desk with height adjustment", "Fine Ruby Porto", "Red mug free postage", "Life Debt"]
    lines = [*(f"TIP-{n % 5},{titles[n % 5]}" for n in range(59)), ",Tip"]
    for header, fees in ("sku,title", ["Tip"]), ("sku,other", None):
        events = shop.write("e.csv", "\n".join([f"user_id,time,{header}", *(f"u,2024-03-14,{row}" for row in lines)]))
        assert proposed(shop, events).dataset.get("not_offered") == fees


def test_a_returning_visitor_undoes_nothing_and_a_cost_is_not_the_price(shop):
    header = "user_id,sku,time,type,cost_price,price_gbp"
    events = write_rows(shop, "e.csv", header, lambda n: f"u{n},p,2024-03-14,{'returning' if n % 2 else 'new'},1,3")
    proposal = proposed(shop, events)
    assert "drop" not in proposal.events
    assert proposal.events["price"] == "price_gbp"


def test_orders_that_join_by_name_are_answered_in_skus(shop):
    events = write_rows(shop, "e.csv", "order_id,product_name,date", lambda n: f"{n // 2},Hat {n % 3},2024-03-14")
    proposed(shop, events, write_rows(shop, "i.csv", "sku,title", lambda n: f"p{n},Hat {n}", 3))
    assert set(shop.events("item_id")) == {"p0", "p1", "p2"}


def test_rows_that_share_a_product_id_are_variants_whatever_their_own_id_is_called(shop):
    events = write_rows(shop, "e.csv", "user_id,item_id,date", lambda n: f"u{n // 2},v{n % 4},2024-03-14")
    proposed(shop, events, write_rows(shop, "i.csv", "id,product_id", lambda n: f"v{n},p{n // 2}", 4))
    assert shop.products("item_id") == ["p0", "p1"]


def test_a_platforms_photos_are_named_only_where_their_files_are(shop):
    events = write_rows(shop, "e.csv", "user_id,sku,date", lambda n: f"u{n // 2},p{n % 4},2024-03-14")
    items = write_rows(shop, "i.csv", "sku,product_online,base_image", lambda n: f"p{n},1,/h/a/hat{n}.jpg", 4)
    assert "image" not in proposed(shop, events, items).items
    shop.write("pub/media/catalog/product/h/a/hat1.jpg", b"")
    assert proposed(shop, events, items).items["image_folder"] == "pub/media/catalog/product"


def test_lists_kept_as_json_text_are_named_as_the_cause(shop):
    events = write_rows(shop, "e.csv", "user_id,date,bought", lambda n: f'u{n},2024-03-14,"[{{""sku"": 1}}]"')
    with pytest.raises(DataError, match='"bought" holds lists as JSON text'):
        propose(events, None, shop.project)
