from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A table of `windowshop.toml`. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)  # a value may hold a password
