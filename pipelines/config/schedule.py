"""The keys of a data set's table that say when it runs by itself."""

from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from windowshop.storage.settings import Settings


class ScheduleSettings(Settings):
    schedule: str | None = None  # a cron expression; Dagster checks it when the definitions are built
    schedule_timezone: str | None = None  # by default the data set's `timezone`
    watch: bool = True  # run when a source file changes,
    settle_seconds: float = Field(default=20, ge=0, allow_inf_nan=False)  # and has then stayed as it is for this long

    @field_validator("schedule_timezone")
    @classmethod
    def _check_zone(cls, zone: str) -> str:
        if not is_zone(zone):
            raise ValueError(f'"{zone}" is not a time zone; write a name like "Europe/Berlin"')
        return zone


def is_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return False
    return True
