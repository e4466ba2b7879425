from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'"{name}" is not a time zone; write a name like "Europe/Berlin"') from None
    return name


TimeZone = Annotated[str, AfterValidator(_known_zone)]


class Settings(BaseModel):
    """A table of `windowshop.toml`. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)  # a value may hold a password
