"""COTREC: Xia et al., "Self-Supervised Graph Co-Training for Session-based Recommendation", CIKM 2021.

The item view recommends. The session view, which links different sessions, takes part in training only.
"""

import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor, nn
from torch.nn.functional import normalize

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
        return torch.stack([layers[0], *map(normalize, layers[1:])]).mean(0)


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
    """The targets' term of the KL divergence that the other view's adversarial perturbation causes in a view.

    The views' queries are (sessions, d), and `items` is (items, d).
    """
    with torch.no_grad():  # the gradient of the other view's cross-entropy
        gradient = (other_queries @ items.T).softmax(1).T @ other_queries
        gradient.index_add_(0, targets, other_queries, alpha=-1)
    predicted, attacked = (
        (queries @ vectors.T).log_softmax(1).gather(1, targets[:, None])
        for vectors in (items, items + PERTURBATION * normalize(gradient))
    )
    return (predicted.exp() * (predicted - attacked)).mean()


def repeated_transitions(sessions: Sessions, size: int) -> csr_array:
    """Each transition's count, less one: (size, size).

    With its own transition in the graph, a training example could read its target off the last item's neighbours. A
    new session cannot, so the network would learn to trust the graph far too much.
    """
    counts = followers(sessions, size)
    counts.data -= 1
    counts.eliminate_zeros()
    return counts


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
        counts = repeated_transitions(sessions, len(self.seen)) + diags_array(self.seen.float().numpy())
        kept = self.powers[0].fill(counts) > 0  # by count, since the heaviest by column would be the rarest items
        graph = (counts * kept) @ diags_array(1 / counts.sum(0).clip(min=1))  # (items, items)
        power = self.powers[0].fill(graph)
        for neighbours in self.powers[1:]:
            power = neighbours.fill(power @ graph)

    def embed(self, items: Tensor) -> Tensor:
        total = self.ids(items)  # (items, d)
        for power, linear in zip(self.powers, self.maps, strict=True):
            layer = linear(power.around(items, self.ids).mean())
            total = total + (normalize(layer) if self.settings.normalise_layers else layer)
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
