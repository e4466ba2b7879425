"""An encoder, and torch with it, is loaded only when there is work for it. The steps that follow then share it."""

from functools import lru_cache
from typing import TYPE_CHECKING

from windowshop.models.encoders.weights import Weights
from windowshop.pipelines.cluster.fan_out import leave_cluster
from windowshop.pipelines.config.features import Pooling

if TYPE_CHECKING:
    from windowshop.models.encoders.image import ImageEncoder
    from windowshop.models.encoders.joint import JointEncoder
    from windowshop.models.encoders.text import TextEncoder


def release_encoders() -> None:
    """Leave their memory to training, and the cluster to others."""
    leave_cluster()
    for encoder in text_encoder, image_encoder, joint_encoder:
        encoder.cache_clear()


@lru_cache(maxsize=1)
def text_encoder(weights: Weights, max_tokens: int, pooling: Pooling) -> "TextEncoder":
    from windowshop.models.encoders.text import TextEncoder

    return TextEncoder(weights, max_tokens, pooler=pooling == "pooler")


@lru_cache(maxsize=1)
def image_encoder(weights: Weights) -> "ImageEncoder":
    from windowshop.models.encoders.image import ImageEncoder

    return ImageEncoder(weights)


@lru_cache(maxsize=1)
def joint_encoder(weights: Weights) -> "JointEncoder":
    from windowshop.models.encoders.joint import JointEncoder

    return JointEncoder(weights)
