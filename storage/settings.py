from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A table of `windowshop.toml`. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True)
