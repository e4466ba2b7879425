"""The `events` and `items` tables of the config."""

from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator, model_validator

from windowshop.storage.sources.base import Source
from windowshop.storage.sources.shop.image_template import ImageTemplate
from windowshop.storage.tables.settings import Columns, Match, TableSettings, Texts
from windowshop.storage.tables.values.dates import DateOrder

EventType = Literal["view", "cart", "purchase", "list"]
Merge = Literal["variants", "same_text"]


class ShopTable(TableSettings):
    """The keys of either table."""

    text: Columns = ()
    category: Columns = ()
    category_separator: str | None = Field(default=None, max_length=3)  # between several categories in one cell
    attributes: Columns = ()
    image: str | None = None
    image_folder: str | None = None
    keep: dict[str, Match] = Field(default_factory=dict)  # a row must match in every one of these columns,
    drop: dict[str, Match] = Field(default_factory=dict)  # and in none of these
    detect_platform: bool = True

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
        """Those that a product's text, categories, attributes and image are made from."""
        images = self.template.columns if self.template else []
        return list(dict.fromkeys([*self.text, *self.category, *self.attributes, *images]))

    def photo_folder(self, project: Path) -> Path | None:
        """`image_folder` and the template's fixed start; without either, the folder of the table's own file."""
        fixed = self.template.folder if self.template else None
        if self.image_folder or fixed:
            return project / Path(self.image_folder or "").expanduser() / Path(fixed or "").expanduser()
        return self.files(project)[0].parent if self.image else None


class ItemsFile(ShopTable):
    """A catalogue. A platform's product export needs only `path`."""

    item: str | None = None
    alias: Columns = ()  # other IDs by which events may name the product, such as its variants' SKUs
    group: str | None = None  # what the variants of one product share, or their parent's ID
    price: Columns = ()  # the first that holds a price counts, so a sale price goes before the regular one
    in_stock: str | None = None  # a column of yes and no, or of quantities
    out_of_stock: Texts = ()  # the cells of that column that mean no, where the shop has words of its own

    @model_validator(mode="after")
    def _stock_has_a_column(self) -> "ItemsFile":
        if self.out_of_stock and not self.in_stock:
            raise ValueError("`out_of_stock` lists values of the column that `in_stock` names, so set that too")
        return self


class EventsFile(ShopTable):
    """An event log."""

    item: Columns = Field(min_length=1)  # the first that names a product counts
    time: Columns = Field(min_length=1, max_length=2)  # one column, or a date and a clock time
    user: str | None = None
    session: str | None = None
    price: str | None = None  # of the sale
    type: Columns = ()  # the first that is filled counts
    types: dict[EventType, Texts] = Field(default_factory=dict)  # the shop's own words, beside the usual ones
    date_order: DateOrder | None = None

    @model_validator(mode="after")
    def _has_user_or_session(self) -> "EventsFile":
        if not self.user and not self.session:
            raise ValueError("name a `user` column, a `session` column or both")
        return self


class ShopSettings(Source):
    """The keys that say what a shop's tables mean, wherever they are kept."""

    events: EventsFile
    items: ItemsFile | None = None
    merge: tuple[Merge, ...] = ("variants", "same_text")  # which IDs count as one product
    not_offered: Texts = ()  # the IDs of fees and the like
    keep_lists: bool = False
    guests: Texts | None = None  # the stand-ins for a guest's user ID; None finds them

    @classmethod
    def as_logged(cls) -> dict[str, object]:
        return {"merge": (), "keep_lists": True, "guests": ()}

    @model_validator(mode="after")
    def _described_once(self) -> "ShopSettings":
        if self.items and (self.events.descriptive_columns or self.events.image_folder):
            raise ValueError("with a catalogue, `text`, `category`, `attributes` and `image` belong in `items` only")
        return self

    @property
    def has_shop_catalogue(self) -> bool:
        return self.items is not None

    def protocol_defaults(self) -> dict[str, object]:
        return {"products_from_events": self.items is None}
