"""The tables that the steps hand to one another."""

import pyarrow as pa

# What a source yields: one row for each accepted event.
EVENTS = pa.schema(
    [
        ("user", pa.string()),  # null where the source has none
        ("session", pa.string()),  # null where sessions come from a gap or a day
        ("item_id", pa.string()),  # spelled as in PRODUCTS, and always present there
        ("time", pa.timestamp("us")),  # UTC
        ("sequence", pa.int64()),  # a true order among equal times, where the source has one; else null
        ("price", pa.float64()),  # the price of this sale, or null
        ("source", pa.string()),  # the file's name
        ("position", pa.int64()),  # the line or row in that file, from 1
    ]
)

# What a shopper did, by its number in a table. A source that knows it adds the column `type`, an int8, to EVENTS.
EVENT_TYPES = ("unknown", "view", "cart", "purchase", "other")

# What a source yields: one row for each product. Anything but the ID may be null.
PRODUCTS = pa.schema(
    [
        ("item_id", pa.string()),
        ("text", pa.string()),
        ("category", pa.string()),
        ("price", pa.float64()),
        ("image", pa.string()),  # a URL, or a file path
        ("listed", pa.bool_()),  # false for a product known only from its events
        ("in_stock", pa.bool_()),  # null where the catalogue does not say
    ]
)

# What a shop says of its products beyond what models learn from, row for row with PRODUCTS. Other sources have none.
LISTING = pa.schema(
    [
        ("item_id", pa.string()),
        ("offered", pa.bool_()),  # false for a draft, a fee, or a product that the catalogue lacks
        ("shown_id", pa.string()),  # what answers call it: the ID of a variant that can be bought, or else `item_id`
        ("aliases", pa.list_(pa.string())),  # its other IDs, none of which means another product too
        ("categories", pa.list_(pa.string())),  # each a path, such as "Home > Kettles"
        ("attributes", pa.list_(pa.struct([("name", pa.string()), ("value", pa.string())]))),  # a name may repeat
        ("title", pa.string()),  # the first of the cells that its text is made from
    ]
)

# A shop's further photos of each product, after the one in PRODUCTS, and row for row with it.
GALLERY = pa.schema([("item_id", pa.string()), ("images", pa.list_(pa.string()))])

# The items that can be recommended. An item's index is its row number here.
ITEMS = pa.schema(
    [
        ("item_id", pa.string()),
        ("text", pa.string()),
        ("category", pa.string()),
        ("image", pa.string()),
        ("price", pa.float64()),  # as known when the training part ends
        ("current_price", pa.float64()),  # as known from all events, for the model that is served
        ("price_level", pa.int32()),  # from 0, only where a prepared split supplies levels instead of prices
        ("known", pa.bool_()),  # in a catalogue, or met in training: fitted steps such as PCA learn from these only
    ]
)

# One row for each session: training, then validation, then test, each oldest first.
SESSIONS = pa.schema(
    [
        ("part", pa.string()),  # "train", "validation" or "test"
        ("time", pa.timestamp("us")),  # of the last event; null in a prepared split
        ("items", pa.list_(pa.int32())),  # row numbers in ITEMS, two or more, in order
        ("first_target", pa.int32()),  # evaluation predicts items[first_target:], each from all that precede it
    ]
)

# Every event of every visit in order, with the repeats and the one-item visits that SESSIONS leaves out. Only the
# `default` protocol writes it, and then adds the column `places` to SESSIONS: the row here of each of `items`.
TIMELINE = pa.schema(
    [
        ("visit", pa.int32()),  # rises
        ("customer", pa.int64()),  # a salted hash of the user's ID, or 0
        ("item", pa.int32()),  # a row number in ITEMS, or -1
        ("type", pa.int8()),  # in EVENT_TYPES
        ("time", pa.timestamp("us")),
    ]
)
