"""COTREC: Xia et al., "Self-Supervised Graph Co-Training for Session-based Recommendation", CIKM 2021.

The item view recommends. The session view, which links different sessions, takes part in training only.
"""

import torch
from scipy.sparse import diags_array
from torch import Tensor, nn
from torch.nn.functional import kl_div, normalize

from windowshop.models.data.sessions import Flags, Sessions
from windowshop.models.id_network import IdNetwork
from windowshop.models.nn.item_graphs import Neighbours, followers
from windowshop.models.nn.layers import passing
from windowshop.models.nn.network import Batch, Network, Step
from windowshop.models.nn.readouts import PositionalReadout
from windowshop.models.nn.sequences import subset
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings.baselines import CotrecSettings

CO_TRAINED_SESSIONS = 100  # of a step's; the session view is quadratic in them
PSEUDO_LABELS = 10
TEMPERATURE = 0.2
PERTURBATION = 0.2  # ε, the length of the adversarial change to each item's vector


class SessionView(nn.Module):
    """Graph convolution over sessions, linked by the share of their items that they have in common."""

    def __init__(self, d: int, layers: int) -> None:
        super().__init__()
        self.maps = nn.ModuleList(passing(d, 1) for _ in range(layers))

    def forward(self, batch: Batch, ids: Tensor) -> Tensor:
        """The items' `ids` (items, d) give (sessions, d)."""
        incidence = ids.new_zeros(len(batch.last), len(ids))  # (sessions, items)
        incidence[batch.rows, batch.items] = 1
        shared = incidence @ incidence.T  # (sessions, sessions)
        sizes = incidence.sum(1)
        links = normalize(shared / (sizes[:, None] + sizes - shared), p=1)  # Jaccard similarity; rows add up to 1
        layers = [batch.mean(ids.index_select(0, batch.items))]
        for linear in self.maps:
            layers.append(links @ linear(layers[-1]))
        return torch.stack(layers).mean(0)


def pseudo_labels(scores: Tensor) -> Tensor:
    """Each session's best items, and then as many hard negatives, drawn from the rest of its best tenth.

    (sessions, items) gives (sessions, labels).
    """
    count = min(PSEUDO_LABELS, scores.shape[1] // 2)
    best = scores.topk(max(2 * count, scores.shape[1] // 10)).indices
    drawn = count + torch.randperm(best.shape[1] - count, device=scores.device)[:count]
    return torch.cat([best[:, :count], best[:, drawn]], 1)


def contrast(sessions: Tensor, items: Tensor, last: Tensor, labels: Tensor) -> Tensor:
    """InfoNCE between the last item and the first half of the labels, each with the session's vector added.

    `sessions` is (sessions, d), `items` is (items, d) and `labels` is (sessions, labels).
    """
    labelled = items.index_select(0, labels.flatten()).view(*labels.shape, -1)  # (sessions, labels, d)
    anchors = normalize(items.index_select(0, last) + sessions)[:, None]  # (sessions, 1, d)
    logits = (anchors * normalize(labelled + sessions[:, None], dim=2)).sum(2) / TEMPERATURE
    return (logits.logsumexp(1) - logits.chunk(2, 1)[0].logsumexp(1)).mean()


def divergence(queries: Tensor, other_queries: Tensor, items: Tensor, targets: Tensor) -> Tensor:
    """KL divergence between one view's prediction and the other's, under the first one's adversarial perturbation.

    The views' queries are (sessions, d), and `items` is (items, d).
    """
    predicted = (queries @ items.T).log_softmax(1)  # (sessions, items)
    with torch.no_grad():
        gradient = (predicted.exp().T @ queries).index_add(0, targets, queries, alpha=-1)  # of the cross-entropy
    attacked = (other_queries @ (items + PERTURBATION * normalize(gradient)).T).log_softmax(1)
    return kl_div(attacked, predicted, reduction="batchmean", log_target=True)


class CotrecNetwork(IdNetwork):
    def __init__(self, settings: CotrecSettings, seen: Flags) -> None:
        super().__init__(settings, seen)
        self.settings = settings
        # The convolution is linear, so layer l is the l-th power of the graph, and needs no neighbours' neighbours.
        self.powers = [Neighbours(len(seen), settings.neighbours) for _ in range(settings.layers)]
        self.graphs = nn.ModuleList(self.powers)  # so that they are saved, and move to the device
        self.maps = nn.ModuleList(passing(self.d, 1) for _ in self.powers)
        self.readout = PositionalReadout(self.d, settings.max_length)
        self.session_view = SessionView(self.d, settings.layers)

    def observe(self, sessions: Sessions) -> None:
        loops = diags_array(self.seen.float().numpy())
        graph = self.powers[0].fill(followers(sessions, len(self.seen)) + loops)  # (items, items)
        power = graph
        for neighbours in self.powers[1:]:
            power = neighbours.fill(power @ graph)

    def embed(self, items: Tensor) -> Tensor:
        total = self.ids(items)  # (items, d)
        for power, linear in zip(self.powers, self.maps, strict=True):
            total = total + linear(power.around(items, self.ids).mean())
        return self.scorable(items, normalize(total))

    def encode(self, batch: Batch, vectors: Tensor) -> Tensor:
        session: Tensor = self.readout(batch, self.inputs(batch, vectors))
        return session

    def extra_loss(self, step: Step, vectors: Tensor) -> Tensor | float:
        if len(vectors) < 2:  # no item can be a negative
            return 0.0
        chosen = torch.randperm(len(step.targets), device=vectors.device) < CO_TRAINED_SESSIONS
        batch = subset(step.batch, chosen)
        targets = step.targets[chosen]
        convolved = vectors[:, : self.d]  # the item view's items, (candidates, d)
        ids = self.ids(step.items)  # the session view's items, (candidates, d)
        last = batch.items[batch.last]
        by_items = normalize(self.encode(batch, vectors))  # (sessions, d)
        by_sessions = normalize(self.session_view(batch, ids))  # (sessions, d)
        # Each view learns from the items that the other one predicts.
        contrast_loss = contrast(by_items, convolved, last, pseudo_labels(by_sessions @ ids.T))
        contrast_loss += contrast(by_sessions, ids, last, pseudo_labels(by_items @ convolved.T))
        first = self.scale * by_items
        second = self.scale * by_sessions
        divergence_loss = divergence(first, second, convolved, targets) + divergence(second, first, convolved, targets)
        return self.settings.contrast_weight * contrast_loss + self.settings.divergence_weight * divergence_loss


class Cotrec(NeuralRecommender[CotrecSettings]):
    def build(self, seen: Flags) -> Network:
        return CotrecNetwork(self.settings, seen)
