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
        d = self.d
        self.length = settings.max_length + 1
        self.mask_rate = settings.mask_rate
        self.mask = nn.Parameter(torch.zeros(d))
        self.ages = small_embedding(self.length, d)
        self.blocks = nn.ModuleList(
            Block(d, settings.heads, 4 * d, Gelu(), self.dropout) for _ in range(settings.layers)
        )
        self.head = nn.Sequential(nn.LayerNorm(d), passing(d, 1, bias=0), Gelu(), nn.LayerNorm(d))

    def predict_masked(self, batch: Batch, vectors: Tensor, masked: Tensor) -> Tensor:
        """A vector for each `masked` entry, from the items on both sides of it: (masked, d)."""
        x = torch.where(masked[:, None], self.mask, self.inputs(batch, vectors)) + self.ages(batch.ages)  # (entries, d)
        bands = Bands(batch, self.length)
        for block in self.blocks:
            x = block(bands, x)
        predictions: Tensor = self.head(x[masked])
        return predictions

    def encode(self, batch: Batch, vectors: Tensor) -> Tensor:
        """The next item is a masked one at the session's end."""
        batch = with_next(batch, torch.zeros_like(batch.last))
        return self.predict_masked(batch, vectors, batch.ages == 0)

    def extra_loss(self, step: Step, vectors: Tensor) -> Tensor:
        """The Cloze task, on the step's whole sessions. A masked item weighs as much as a next item does."""
        kept = is_longest(step.batch)
        whole = subset(with_next(step.batch, step.targets), kept)
        masked = torch.rand(len(whole.rows), device=vectors.device) < self.mask_rate
        rows = whole.rows[masked]
        targets = whole.items[masked]
        # The items in view do not compete: how likely a repeat is, the shared bonus learns from next items alone.
        correction = step.correction.repeat(len(whole.last), 1)  # (sessions, candidates)
        correction[whole.rows[~masked], whole.items[~masked]] = NEVER
        correction = correction[rows].scatter_(1, targets[:, None], 0)  # (masked, candidates)
        scores = self.scores(self.predict_masked(whole, vectors, masked), vectors) + correction
        return cross_entropy(scores, targets, reduction="none") @ step.weights[kept][rows]


class Bert4rec(NeuralRecommender[Bert4recSettings]):
    def build(self, seen: Flags) -> Network:
        return Bert4recNetwork(self.settings, seen)
