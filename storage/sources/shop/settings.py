"""The `events` and `items` tables of the config."""

from pathlib import Path

from pydantic import Field, field_validator, model_validator

from windowshop.storage.sources.base import Source
from windowshop.storage.sources.shop.image_template import ImageTemplate
from windowshop.storage.tables.settings import Columns, Match, TableSettings, Texts
from windowshop.storage.tables.values.dates import DateOrder


class ProductColumns(TableSettings):
    """The columns that describe a product, in either file."""

    text: Columns = ()
    category: str | None = None
    price: str | None = None
    image: str | None = None
    image_folder: str | None = None

    @field_validator("image")
    @classmethod
    def _valid_template(cls, image: str | None) -> str | None:
        if image is not None:
            ImageTemplate(image)
        return image

    @property
    def template(self) -> ImageTemplate | None:
        return ImageTemplate(self.image) if self.image else None

    @property
    def descriptive_columns(self) -> list[str]:
        """Those that a product's text, category and image are made from."""
        images = self.template.columns if self.template else []
        return list(dict.fromkeys([*self.text, *([self.category] if self.category else []), *images]))

    def photo_folder(self, project: Path) -> Path | None:
        """`image_folder` and the template's fixed start; without either, the folder of the table's own file."""
        fixed = self.template.folder if self.template else None
        if self.image_folder or fixed:
            return project / Path(self.image_folder or "").expanduser() / Path(fixed or "").expanduser()
        return self.files(project)[0].parent if self.image else None


class ItemsFile(ProductColumns):
    """A catalogue. A Shopify product export needs only `path`."""

    item: str | None = None
    alias: Columns = ()  # other IDs by which events may name the product, such as its variants' SKUs
    in_stock: str | None = None  # a column of yes and no, or of quantities
    out_of_stock: Texts = ()  # the cells of that column that mean no, where the shop has words of its own

    @model_validator(mode="after")
    def _stock_has_a_column(self) -> "ItemsFile":
        if self.out_of_stock and not self.in_stock:
            raise ValueError("`out_of_stock` lists values of the column that `in_stock` names, so set that too")
        return self


class EventsFile(ProductColumns):
    """An event log. `price` is that of the sale."""

    item: str
    time: Columns = Field(min_length=1, max_length=2)  # one column, or a date and a clock time
    user: str | None = None
    session: str | None = None
    date_order: DateOrder | None = None
    keep: dict[str, Match] = Field(default_factory=dict)  # a row must match in every one of these columns,
    drop: dict[str, Match] = Field(default_factory=dict)  # and in none of these

    @model_validator(mode="after")
    def _has_user_or_session(self) -> "EventsFile":
        if not self.user and not self.session:
            raise ValueError("name a `user` column, a `session` column or both")
        return self


class ShopSettings(Source):
    """The keys that say what a shop's tables mean, wherever they are kept."""

    events: EventsFile
    items: ItemsFile | None = None

    @model_validator(mode="after")
    def _described_once(self) -> "ShopSettings":
        if self.items and (self.events.descriptive_columns or self.events.image_folder):
            raise ValueError("with a catalogue, `text`, `category` and `image` belong in `items`, not in `events`")
        return self

    @property
    def has_shop_catalogue(self) -> bool:
        return self.items is not None

    def protocol_defaults(self) -> dict[str, object]:
        return {"products_from_events": self.items is None}
