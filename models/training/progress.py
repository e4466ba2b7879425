"""What a fit reports."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Training:
    """How a fit went. Models that have no epochs leave it empty."""

    epochs: int | None = None  # the number chosen on validation
    curve: list[dict[str, float]] = field(default_factory=list)  # a row for each epoch
