"""Snowplow's table of events, with the older transaction items or the e-commerce plugin's entities."""

from windowshop.storage.sources.shop.platforms.base import EventExport

PRODUCT = "contexts_com_snowplowanalytics_snowplow_ecommerce_product_1"
ACTION = "unstruct_event_com_snowplowanalytics_snowplow_ecommerce_snowplow_ecommerce_action_1.type"

EVENTS = EventExport(
    name="Snowplow",
    signs=("domain_userid|network_userid", "derived_tstamp|collector_tstamp"),
    columns={
        "user": ("domain_userid", "network_userid", "user_id"),  # `user_id` is only that of a shopper who logged in
        "session": ("domain_sessionid", "domain_sessionidx"),
        "time": ("derived_tstamp", "collector_tstamp"),  # `etl_tstamp` is when the batch was loaded
        "type": (ACTION, "event_name", "event"),
        "item": (f"{PRODUCT}.id", "ti_sku"),
        "price": (f"{PRODUCT}.price", "ti_price"),
        "text": (f"{PRODUCT}.name", "ti_name"),
        "category": (f"{PRODUCT}.category", "ti_category"),
        "attributes": f"{PRODUCT}.brand",
    },
    drop={ACTION: ["remove_from_cart", "refund", "trns_error"], "event_name": "remove_from_cart"},
)
