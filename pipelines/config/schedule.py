"""The keys of a data set's table that say when it runs by itself."""

from pydantic import Field

from windowshop.storage.settings import Settings, TimeZone


class ScheduleSettings(Settings):
    schedule: str | None = None  # a cron expression; Dagster checks it when the definitions are built
    schedule_timezone: TimeZone | None = None  # by default the data set's `timezone`
    watch: bool = True  # run when a source file changes,
    settle_seconds: float = Field(default=20, ge=0, allow_inf_nan=False)  # and has then stayed as it is for this long
