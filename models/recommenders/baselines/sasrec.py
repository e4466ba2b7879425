"""SASRec: Kang and McAuley, "Self-Attentive Sequential Recommendation", ICDM 2018."""

from torch import Tensor, nn

from windowshop.models.data.sessions import Flags
from windowshop.models.id_network import IdNetwork
from windowshop.models.nn.attention import Bands, Block
from windowshop.models.nn.layers import small_embedding
from windowshop.models.nn.network import Batch, Network
from windowshop.models.nn.sequences import longest_prefixes, positions
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings.baselines import SasrecSettings


class SasrecNetwork(IdNetwork):
    static_shapes = True

    def __init__(self, settings: SasrecSettings, seen: Flags, activation: type[nn.Module] = nn.ReLU) -> None:
        super().__init__(settings, seen)
        d = self.d
        self.max_length = settings.max_length
        self.positions = small_embedding(self.max_length, d)
        self.norm = nn.LayerNorm(d)
        self.blocks = nn.ModuleList(
            Block(d, settings.heads, d, activation(), self.dropout) for _ in range(settings.layers)
        )

    def outputs(self, batch: Batch, vectors: Tensor) -> Tensor:
        """Each entry's output, from it and those before it: (entries, d)."""
        x: Tensor = self.inputs(batch, vectors) + self.positions(positions(batch))
        bands = Bands(batch, self.max_length, causal=True)
        for block in self.blocks:
            x = block(bands, x)
        return x

    def encode(self, batch: Batch, vectors: Tensor) -> Tensor:
        last = batch.last
        if vectors.is_cpu:  # a GPU gains more from shapes that stay the same than from doing less
            batch, places = longest_prefixes(batch)
            last = places[last]
        session: Tensor = self.norm(self.outputs(batch, vectors).index_select(0, last))  # (sessions, d)
        return session


class Sasrec(NeuralRecommender[SasrecSettings]):
    def build(self, seen: Flags) -> Network:
        return SasrecNetwork(self.settings, seen)
