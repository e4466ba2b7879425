"""Snowplow's table of events, with the older transaction items or the e-commerce plugin's entities."""

from windowshop.storage.sources.shop.platforms.base import EventExport


def _field(schema: str, field: str) -> str:
    """A column's name ends in the schema's major version or, from BigQuery's older loader, in all of it."""
    return "|".join(f"{schema}_{version}.{field}" for version in ("1", "1_0_2", "1_0_1", "1_0_0"))


PRODUCT = "contexts_com_snowplowanalytics_snowplow_ecommerce_product"
CART = "unstruct_event_com_snowplowanalytics_snowplow_add_to_cart"
ACTION = _field("unstruct_event_com_snowplowanalytics_snowplow_ecommerce_snowplow_ecommerce_action", "type")

EVENTS = EventExport(
    name="Snowplow",
    signs=("domain_userid|network_userid", "derived_tstamp|collector_tstamp"),
    columns={
        "user": ("domain_userid", "network_userid", "user_id"),  # `user_id` is only that of a shopper who logged in
        "session": ("domain_sessionid", "domain_sessionidx"),
        "time": ("derived_tstamp", "collector_tstamp"),  # `etl_tstamp` is when the batch was loaded
        "type": (ACTION, "event_name", "event"),
        "item": (_field(PRODUCT, "id"), _field(CART, "sku"), "ti_sku"),
        "price": (_field(PRODUCT, "price"), "ti_price"),
        "text": (_field(PRODUCT, "name"), _field(CART, "name"), "ti_name"),
        "category": (_field(PRODUCT, "category"), _field(CART, "category"), "ti_category"),
        "attributes": _field(PRODUCT, "brand"),
    },
    drop={ACTION: ["remove_from_cart", "refund", "trns_error"], "event_name": "remove_from_cart"},
)
