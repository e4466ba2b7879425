"""BERT4Rec: Sun et al., "Sequential Recommendation with Bidirectional Encoder Representations from Transformer",
CIKM 2019.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from windowshop.models.data.sessions import Flags
from windowshop.models.id_network import IdNetwork
from windowshop.models.nn.attention import Bands, Block
from windowshop.models.nn.layers import NEVER, Gelu, passing, small_embedding
from windowshop.models.nn.network import Batch, Network, Step
from windowshop.models.nn.sequences import is_longest, subset, with_next
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings.baselines import Bert4recSettings


class Bert4recNetwork(IdNetwork):
    def __init__(self, settings: Bert4recSettings, seen: Flags) -> None:
        super().__init__(settings, seen)
        d, self.length, self.mask_rate = self.d, settings.max_length + 1, settings.mask_rate
        self.mask, self.ages = nn.Parameter(torch.zeros(d)), small_embedding(self.length, d)
        self.blocks = nn.ModuleList(
            Block(d, settings.heads, 4 * d, Gelu(), self.dropout) for _ in range(settings.layers)
        )
        self.head = nn.Sequential(nn.LayerNorm(d), passing(d, 1, bias=0), Gelu(), nn.LayerNorm(d))

    def guesses(self, batch: Batch, vectors: Tensor, hidden: Tensor) -> Tensor:
        """A vector for each `hidden` entry, from the items on both sides of it."""
        x = torch.where(hidden[:, None], self.mask, self.inputs(batch, vectors)) + self.ages(batch.ages)
        bands = Bands(batch, self.length)
        for block in self.blocks:
            x = block(bands, x)
        guesses: Tensor = self.head(x[hidden])
        return guesses

    def encode(self, batch: Batch, vectors: Tensor) -> Tensor:
        """The next item is a masked one at the session's end."""
        batch = with_next(batch, torch.zeros_like(batch.last))
        return self.guesses(batch, vectors, batch.ages == 0)

    def extra_loss(self, step: Step, vectors: Tensor) -> Tensor:
        """The Cloze task, on the step's whole sessions. A hidden item weighs as much as a next item does."""
        kept = is_longest(step.batch)
        whole = subset(with_next(step.batch, step.targets), kept)
        hidden = torch.rand(len(whole.rows), device=vectors.device) < self.mask_rate
        rows, answers = whole.rows[hidden], whole.items[hidden]
        # The items in view do not compete: how likely a repeat is, the shared bonus learns from next items alone.
        shift = step.shift.repeat(len(whole.last), 1)
        shift[whole.rows[~hidden], whole.items[~hidden]] = NEVER
        shift = shift[rows].scatter_(1, answers[:, None], 0)
        scores = self.scores(self.guesses(whole, vectors, hidden), vectors) + shift
        return cross_entropy(scores, answers, reduction="none") @ step.weights[kept][rows]


class Bert4rec(NeuralRecommender[Bert4recSettings]):
    def build(self, seen: Flags) -> Network:
        return Bert4recNetwork(self.settings, seen)
