"""Product feeds for Google Merchant Center and for Meta, which took over Google's fields."""

from windowshop.storage.sources.shop.platforms.base import ProductExport

FEED = ProductExport(
    name="Google Merchant or Meta",
    signs=("id", "title", "image_link|item_group_id|link", "availability"),
    columns={
        "item": "id",
        "alias": "gtin",
        "group": "item_group_id",
        "text": ("title", "description"),
        "category": ("product_type", "google_product_category", "fb_product_category"),
        "attributes": ("brand", "color", "size", "gender", "age_group", "material", "condition"),
        "price": ("sale_price", "price"),
        "image": "image_link",
        "in_stock": "availability",
    },
    drop={"status": ["archived", "staging"], "visibility": ["staging", "hidden"]},
)
