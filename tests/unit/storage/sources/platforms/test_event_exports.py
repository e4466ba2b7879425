"""Each platform's event log goes through `init` and a run as it is."""

import json

import pytest

from windowshop.storage.autoconfig.propose import propose

SECOND = 1_709_283_600  # 2024-03-01 09:00 UTC


def read(shop, platform, log, name="events.csv"):
    """Return each event's user, session and product."""
    text = log if isinstance(log, str) else "\n".join(map(json.dumps, log))
    items = shop.write("items.csv", "sku,title\nHAT,Wool hat\nMUG,Mug\nPOT,Pot\n")
    proposal = propose(shop.write(name, text), items, shop.project)
    assert platform in proposal.comments["events.path"]
    assert shop.run(proposal).unmatched_events == 0
    return shop.events("user", "session", "item_id")


def test_shopify_orders(shop):
    orders = """Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Cancelled at
#1,a@example.com,paid,2024-03-01 09:00:00 -0500,1,Wool hat - Red,18.00,,
#1,a@example.com,,2024-03-01 09:00:00 -0500,1,Mug,8.00,MUG,
#2,b@example.com,refunded,2024-03-02 09:00:00 -0500,1,Mug,8.00,MUG,2024-03-03 09:00:00 -0500
#2,b@example.com,,2024-03-02 09:00:00 -0500,1,Pot,9.00,POT,
#3,b@example.com,voided,2024-03-04 09:00:00 -0500,1,Mug,8.00,MUG,
#3,b@example.com,,2024-03-04 09:00:00 -0500,1,Pot,9.00,POT,
#4,,paid,2024-03-05 09:00:00 -0500,1,Pot,9.00,POT,
"""  # noqa: E501
    events = read(shop, "Shopify", orders)
    assert events == [("a@example.com", "#1", "HAT"), ("a@example.com", "#1", "MUG"), (None, "#4", "POT")]
    assert shop.events("price") == [18, 8, 9]


def test_ga4(shop):
    steps = [
        ("page_view", []),
        ("click", []),  # on a link that leaves the site
        ("view_item_list", ["HAT", "MUG", "POT"]),
        ("view_item", ["POT"]),
        ("remove_from_cart", ["POT"]),
        ("purchase", ["HAT", "MUG"]),
    ]
    log = [
        {
            "event_timestamp": str((SECOND + number) * 10**6),
            "event_name": name,
            "event_params": [{"key": "ga_session_id", "value": {"int_value": "77"}}],
            "user_pseudo_id": "12.34",
            "items": [{"item_id": item, "price": 8} for item in items],
        }
        for number, (name, items) in enumerate(steps)
    ]
    assert read(shop, "Google Analytics 4", log, "events.json") == [
        ("12.34", "77", item) for item in ("POT", "HAT", "MUG")
    ]


def test_snowplow_transaction_items(shop):
    steps = ("page_view", ""), ("transaction", ""), ("transaction_item", "HAT"), ("transaction_item", "MUG")
    rows = [f"2024-03-02 00:00:00,2024-03-01 09:00:00,{event},,d1,s1,{sku}" for event, sku in steps]
    log = "\n".join(["etl_tstamp,collector_tstamp,event,user_id,domain_userid,domain_sessionid,ti_sku", *rows])
    assert read(shop, "Snowplow", log) == [("d1", "s1", "HAT"), ("d1", "s1", "MUG")]
    assert {time.day for time in shop.events("time")} == {1}


@pytest.mark.parametrize(("action", "product"), [("1", "1"), ("1_0_2", "1_0_0")])
def test_snowplow_ecommerce_entities(shop, action, product):
    vendor = "com_snowplowanalytics_snowplow_ecommerce"
    steps = [
        ("list_view", ["HAT", "MUG", "POT"]),
        ("product_view", ["POT"]),
        ("remove_from_cart", ["POT"]),
        ("checkout_step", []),
        ("transaction", ["HAT", "MUG"]),
    ]
    log = [
        {
            "derived_tstamp": f"2024-03-01T09:00:0{number}.000Z",
            "event_name": "snowplow_ecommerce_action",
            "domain_userid": "d1",
            "domain_sessionid": "s1",
            f"unstruct_event_{vendor}_snowplow_ecommerce_action_{action}": {"type": name},
            f"contexts_{vendor}_product_{product}": [{"id": item} for item in items],
        }
        for number, (name, items) in enumerate(steps)
    ]
    assert read(shop, "Snowplow", log, "events.json") == [("d1", "s1", item) for item in ("POT", "HAT", "MUG")]


def test_segment_calls(shop):
    steps = [
        (None, {"path": "/"}),
        ("Product List Viewed", {"products": [{"product_id": "1", "sku": "HAT"}, {"product_id": "3", "sku": "POT"}]}),
        ("Product Viewed", {"product_id": "3", "sku": "POT"}),
        ("Product Removed", {"product_id": "3", "sku": "POT"}),
        ("Order Completed", {"products": [{"product_id": "1", "sku": "HAT"}, {"product_id": "2", "sku": "MUG"}]}),
    ]
    log = [
        {"anonymousId": "a1", "messageId": f"m{number}", "timestamp": f"2024-03-01T09:00:0{number}.000Z"}
        | ({"type": "track", "event": event} if event else {"type": "page"})
        | {"properties": properties}
        for number, (event, properties) in enumerate(steps)
    ]
    assert read(shop, "Segment", log, "events.json") == [("a1", None, item) for item in ("POT", "HAT", "MUG")]


def test_segment_warehouse_tables(shop):
    log = """id,anonymous_id,user_id,received_at,timestamp,event,event_text,product_id,price
m1,a1,,2024-03-02 00:00:00,2024-03-01 09:00:00,product_viewed,Product Viewed,POT,9
m2,a1,,2024-03-02 00:00:00,2024-03-01 09:00:01,product_removed,Product Removed,POT,9
m3,a1,u1,2024-03-02 00:00:00,2024-03-01 09:00:02,product_added,Product Added,HAT,18
"""
    assert read(shop, "Segment", log) == [("a1", None, "POT"), ("a1", None, "HAT")]
    assert {time.day for time in shop.events("time")} == {1}


def test_matomo_visits(shop):
    actions = [
        {"type": "action", "timestamp": SECOND},
        {"type": "action", "timestamp": SECOND + 1, "productViewSku": "POT"},
        {"type": "ecommerceOrder", "timestamp": SECOND + 2, "itemDetails": [{"itemSKU": "HAT"}, {"itemSKU": "MUG"}]},
    ]
    log = json.dumps([{"idVisit": 7, "visitorId": "ab12", "actionDetails": actions}])
    assert read(shop, "Matomo", log, "visits.json") == [("ab12", "7", item) for item in ("POT", "HAT", "MUG")]


@pytest.mark.parametrize(
    ("column", "owner"),
    [("user_id:token", ("7", None)), ("visitor_id:token", ("7", None)), ("session_id:token", (None, "7"))],
)
def test_recbole_interactions(shop, column, owner):
    log = f"{column}\titem_id:token\ttimestamp:float\n7\tHAT\t{SECOND}.0\n7\tMUG\t{SECOND + 1}.0\n"
    assert read(shop, "RecBole", log, "shop.inter") == [(*owner, "HAT"), (*owner, "MUG")]
