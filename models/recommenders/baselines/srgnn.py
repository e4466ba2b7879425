"""SR-GNN: Wu et al., "Session-based Recommendation with Graph Neural Networks", AAAI 2019."""

from torch import Tensor

from windowshop.models.data.sessions import Flags
from windowshop.models.id_network import IdNetwork
from windowshop.models.nn.network import Batch, Network
from windowshop.models.nn.readouts import LastItemReadout
from windowshop.models.nn.session_graphs import GatedGraph
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings.baselines import SrgnnSettings


class SrgnnNetwork(IdNetwork):
    static_shapes = True

    def __init__(self, settings: SrgnnSettings, seen: Flags) -> None:
        super().__init__(settings, seen)
        self.graph = GatedGraph(self.d, settings.steps)
        self.readout = LastItemReadout(self.d)

    def encode(self, batch: Batch, vectors: Tensor) -> Tensor:
        nodes = self.graph(batch, self.inputs(batch, vectors))  # (entries, d)
        session: Tensor = self.readout(batch, nodes)  # (sessions, d)
        return session


class Srgnn(NeuralRecommender[SrgnnSettings]):
    def build(self, seen: Flags) -> Network:
        return SrgnnNetwork(self.settings, seen)
