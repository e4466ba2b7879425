"""torch's side of `networks`."""

import torch
from torch import Tensor, nn

from windowshop.models.nn.layers import Gelu
from windowshop.models.recommenders.blend.networks import Functions

TORCH = Functions(
    take=lambda matrix, rows: matrix.index_select(0, rows),
    concatenate=torch.cat,
    normalise=nn.functional.normalize,
    gelu=Gelu().forward,
    relu=Tensor.relu_,
)
