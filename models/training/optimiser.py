"""AdamW for a network's shared weights, and for its item tables an update of only the rows that a step read."""

import math

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from windowshop.models.nn.network import ItemTable, Network
from windowshop.models.settings import NeuralSettings

BETA_2 = 0.999  # as in Adam: the decay, each step, of the running mean of squared gradients


class AdamW:
    """As `torch.optim.AdamW`, which spends over a second of every run on importing torch's compiler."""

    def __init__(self, weights: list[Tensor], rate: Tensor, weight_decay: float) -> None:
        """`rate` may be changed in place."""
        self.rate = rate
        self.weight_decay = weight_decay
        # Each weight, the running means of its gradient and of that one's square, and its number of steps.
        self.rows = [(w, torch.zeros_like(w), torch.zeros_like(w), w.new_zeros(())) for w in weights]

    @torch.no_grad()
    def step(self) -> None:
        """It uses up the gradients."""
        if not (rows := [(row[0], row[0].grad, *row[1:]) for row in self.rows if row[0].grad is not None]):
            return
        weights, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
        adamw(
            weights,
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            capturable=self.rate.is_cuda,
            amsgrad=False,
            maximize=False,
            beta1=0.9,
            beta2=BETA_2,
            eps=1e-8,
            lr=self.rate,
            weight_decay=self.weight_decay,
        )
        for weight in weights:
            weight.grad = None


class Optimiser:
    def __init__(self, network: Network, settings: NeuralSettings, device: torch.device) -> None:
        self.settings = settings
        self.tables = [module for module in network.modules() if isinstance(module, ItemTable)]
        # For each table, one decayed sum of squared gradients for each row. Over `decayed_steps`, it is their mean.
        self.squares = [torch.zeros(len(table.weight), device=device) for table in self.tables]
        self.decayed_steps = torch.zeros((), device=device)
        # Tensors, so that a recorded CUDA graph follows the schedule.
        self.peak_rates = torch.tensor([settings.learning_rate, settings.item_learning_rate], device=device)
        self.rates = self.peak_rates.clone()
        shared = [w for w in network.parameters() if w.requires_grad and w is not network.repeat_bonus]
        self.adams = [
            AdamW([*shared], self.rates[0], settings.weight_decay),
            # The bonus must move by several units in few steps, so it takes the items' higher rate.
            AdamW([network.repeat_bonus], self.rates[1], 0),
        ]

    def scale_rates(self, factor: float) -> None:
        torch.mul(self.peak_rates, factor, out=self.rates)

    @torch.no_grad()
    def step(self) -> None:
        """Item rows have no momentum: one moves at once as far as Adam would take it over the following steps."""
        for adam in self.adams:
            adam.step()
        self.decayed_steps += 1
        for table, squares in zip(self.tables, self.squares, strict=True):
            read = [(items, rows.grad) for items, rows in table.read if rows.grad is not None]  # (n,) and (n, width)
            table.read.clear()
            for items, gradient in read:
                squares.index_add_(0, items, gradient.norm(dim=1).square(), alpha=1 / gradient.shape[1])
            for items, gradient in read:
                scale = (squares[items] / self.decayed_steps).sqrt() + 1e-8
                table.weight.index_add_(0, items, gradient * (-self.rates[1] / scale)[:, None])

    @torch.no_grad()
    def decay(self, steps: int, epochs: float) -> None:
        """Apply the decay of `steps` steps at once. It visits every row, which is too slow for each step."""
        self.decayed_steps *= BETA_2**steps
        for table, squares in zip(self.tables, self.squares, strict=True):
            squares *= BETA_2**steps
            # Set by epoch: a fixed decay for each step would make a large data set forget its rare items.
            table.weight.mul_(math.exp(-self.settings.item_decay * epochs))
