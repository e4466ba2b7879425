"""The `exports` key: which tables of recommendations a run writes."""

import re
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from windowshop.storage.settings import Settings

Exported = Literal["next", "similar", "together", "trending", "for-you"]
PLACEMENTS: tuple[Exported, ...] = get_args(Exported)
Format = Literal["csv", "parquet"]


def usual_spelling(placement: Any) -> Any:
    return re.sub(r"^for[ _]?you$", "for-you", placement.lower()) if isinstance(placement, str) else placement


class ExportSettings(Settings):
    placements: tuple[Annotated[Exported, BeforeValidator(usual_spelling)], ...] = ()
    k: int = Field(default=20, ge=1, le=1000)
    format: Format = "csv"
