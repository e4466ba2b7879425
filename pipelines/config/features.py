"""The `features` key: which encoders look at the items."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from windowshop.models.encoders.weights import GOOGLENET, is_distilled
from windowshop.storage.settings import Settings

OFF = "none"
RIDGE = "ridge"
CACHED_LABELS = 10  # the cache keeps this many, so that another `labels` needs no new pass over the photos
MINILM = "sentence-transformers/all-MiniLM-L6-v2"

Pooling = Literal["mean", "pooler"]

PRESETS: dict[str, dict[str, Any]] = {
    "joint": {
        "text": MINILM,
        "image": "google/siglip-base-patch16-224",
        "pseudo_image": RIDGE,
        "joint": True,
        "image_dimensions": 128,
        "photos": 3,
    },
    "paper": {"text": "google-bert/bert-base-uncased", "image": GOOGLENET, "pseudo_image": "stabilityai/sd-turbo"},
    "light": {"text": MINILM, "image": "timm/resnet18.a1_in1k", "pseudo_image": RIDGE},
    "none": {"text": OFF, "image": OFF, "pseudo_image": OFF},
}


class Features(Settings):
    text: str = Field(min_length=1)
    image: str = Field(min_length=1)
    pseudo_image: str = Field(min_length=1)
    joint: bool = False  # `image` is an image-text model, and no classifier
    dimensions: PositiveInt = 64  # after PCA
    image_dimensions: PositiveInt | None = None  # by default the same
    photos: int = Field(default=1, ge=1, le=10)  # how many of a product's are pooled
    labels: int = Field(default=2, ge=1, le=CACHED_LABELS)  # l, the labels in a pseudo-text
    price_levels: PositiveInt = 100  # ρ
    max_tokens: int = Field(default=128, ge=8)
    pooling: Pooling = "mean"
    generate_minutes: PositiveFloat = 60  # that a run may spend on a diffusion model
    steps: PositiveInt | None = None
    guidance: float | None = Field(default=None, ge=0)
    size: int | None = Field(default=None, gt=0, multiple_of=8)  # of a pseudo-image; by default the model's own

    @model_validator(mode="before")
    @classmethod
    def _expand_preset(cls, given: Any) -> Any:
        table = dict(given) if isinstance(given, dict) else {"preset": given}
        preset = table.pop("preset", "light")
        if not isinstance(preset, str) or preset not in PRESETS:
            raise ValueError('write "joint", "paper", "light", "none", or a table that names each encoder')
        return PRESETS[preset] | table

    def dimensions_of(self, modality: str) -> int:
        return (modality.endswith("image") and self.image_dimensions) or self.dimensions

    @property
    def is_joint(self) -> bool:
        return self.joint and self.image != OFF

    @property
    def uses_diffusion(self) -> bool:
        """Whether pseudo-images come from a diffusion model."""
        return self.pseudo_image not in (OFF, RIDGE) and self.image != OFF

    def diffusion_options(self, project_dir: Path) -> dict[str, Any]:
        steps, guidance = (1, 0.0) if is_distilled(self.pseudo_image, project_dir) else (25, 7.5)
        return {
            "steps": self.steps or steps,
            "guidance": guidance if self.guidance is None else self.guidance,
            "size": self.size,
        }
