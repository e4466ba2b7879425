"""The candidates of a session, and all that the re-ranker is told of each."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, normalize

from windowshop.models.data.sessions import Indices, Prefixes
from windowshop.models.nn.layers import best_columns, by_column
from windowshop.models.nn.session_graphs import paired
from windowshop.models.recommenders.blend.cooccurrence import IN_SHORT, LATELY, LATER, NEXT, TOGETHER, Counts, triple
from windowshop.models.recommenders.blend.retriever import Encoder

RECENT = 12  # of a session's items are compared with each candidate
NAMED = 4  # of those have signals of their own, beside the summaries of all
MOST_NEW = 0.75  # new items for each sold one, beyond which they share their chances
FADE = 0.75  # the weight of an item against the next one
# What being a neighbour adds to the encoder's score when candidates are chosen, at most.
NEIGHBOUR_LIFT, CONTENT_LIFT = 6.0, 1.5


@dataclass(frozen=True)
class Recent:
    """Each session's newest items, the last one first."""

    items: Tensor  # sessions x items x 1; a session that has run out repeats its first item
    present: Tensor  # likewise
    blends: Tensor  # sessions x 4 x items: weights for the last item, the one before, a fading mean and a plain one
    lengths: Tensor

    def summaries(self, values: Tensor) -> list[Tensor]:
        """Of a value for each item and candidate: the last item's, the one before, two means and the largest."""
        return [self.blends @ values, (values * self.present).amax(1, keepdim=True).relu()]

    def fading(self, values: Tensor) -> Tensor:
        return self.blends[:, 2:3] @ values


@dataclass(frozen=True)
class Shortlist:
    """All are sessions x candidates. The signals of a candidate do not depend on the other candidates."""

    items: Tensor
    first: Tensor  # the encoder's log-probability; -inf where the allowed items have run out
    signals: Tensor  # x signals


class Signals:
    def __init__(self, encoder: Encoder, counts: Counts, usual_new: float = 0) -> None:
        self.encoder, self.counts, self.device = encoder, counts, encoder.vectors.device
        catalogue, network = encoder.catalogue, encoder.network
        self.categories, self.levels = network.categories.long(), network.levels * network.seen
        self.content = {
            name: normalize(torch.tensor(catalogue.vectors[name].values, device=self.device))
            for name in ("text", "image")
            if name in catalogue.vectors
        }
        self.shared = torch.tensor([IN_SHORT, NEXT, TOGETHER, LATELY], device=self.device)
        self.told_of_earlier = torch.tensor([NEXT, LATER, TOGETHER], device=self.device)
        self.learned = encoder.vectors[:, :-1].contiguous()
        occurrences = counts.items[:, 0]
        self.rarity = 1 / (occurrences + 1)
        described = [vectors.any(1) for vectors in self.content.values()]
        self.new = (occurrences == 0) & torch.stack([occurrences < 0, *described]).any(0)
        self.looks = by_column(torch.cat([*self.content.values(), self.new[:, None].float()], 1))
        # Training shows what one new item is worth among so many. Any more of them share that, and crowd out no other.
        offered_new = int((self.new & torch.tensor(catalogue.offered, device=self.device)).sum())
        self.usual_new = max(1, min(offered_new, usual_new or math.inf, MOST_NEW * int((occurrences > 0).sum())))
        self.crowding = math.log(max(1, offered_new / self.usual_new))
        itself = torch.arange(len(catalogue), device=self.device)
        of_item = [*counts.items[:, :4].log1p().T, *(counts.items[:, 4:].T / (occurrences + 2))]
        of_item += [counts.pairs[paired(itself, itself)][:, NEXT] * self.rarity, encoder.vectors[:, -1]]
        of_item += [occurrences == 0, *described, self.levels.log1p(), self.levels == 0]
        if network.content:
            kinship, sales = network.content.kinship, occurrences[network.content.kin]
            of_item += [kinship[:, 0], kinship.mean(1), sales.log1p().mean(1)]
            of_item += [(sales * kinship**16).sum(1).log1p(), (sales * kinship**32).amax(1).log1p()]
        self.of_item = torch.stack(of_item, 1)

    def recent(self, prefixes: Prefixes) -> Recent:
        ages = np.arange(max(NAMED, min(RECENT, prefixes.lengths.max())))
        present = ages < prefixes.lengths[:, None]
        items = prefixes.items[np.maximum(prefixes.ends[:, None] - 1 - ages, prefixes.starts[:, None])]
        blends = present[:, None] * np.stack([ages == 0, ages == 1, FADE**ages, np.ones_like(ages)])
        floats = present[..., None], blends / blends.sum(2, keepdims=True).clip(1), prefixes.lengths[:, None, None]
        return Recent(
            torch.as_tensor(items[..., None], dtype=torch.int64, device=self.device),
            *(torch.as_tensor(array, dtype=torch.float32, device=self.device) for array in floats),
        )

    @torch.inference_mode()
    def shortlist(self, prefixes: Prefixes, barred: Indices, size: int, boost: float) -> tuple[Shortlist, Tensor]:
        """The best `size` items by the encoder and by being neighbours of the session's, and that promise of all."""
        recent, scores = self.recent(prefixes), self.encoder.device_scores(prefixes, barred[:0])
        if self.crowding:
            scores = scores.sub_(self.new.float(), alpha=self.crowding)
        theirs, weights = recent.items[..., 0], recent.blends[:, 2, :, None]
        neighbours = embedding(theirs, self.counts.neighbours).flatten(1).long()
        strengths = embedding(theirs, self.counts.strengths)
        promise = scores.scatter_add(1, neighbours, (NEIGHBOUR_LIFT * strengths.sqrt() * weights).flatten(1))
        if self.content:
            look = CONTENT_LIFT * recent.fading(embedding(theirs, self.looks))[:, 0]
            look[:, -1] = boost
            promise.addmm_(look, self.looks.T)
        promise.index_fill_(1, torch.as_tensor(barred, device=self.device), -torch.inf)
        promised, items = best_columns(promise, min(size, scores.shape[1]))

        # From here on `scores` is scratch space: a fresh array as wide as the catalogue is slow to come by.
        chosen, peak = scores.gather(1, items).clamp(min=-50), scores.amax(1, keepdim=True).clamp(min=-50)
        doubt = scores.sub_(peak).clamp_(min=-50).exp_().sum(1, keepdim=True).log()
        near = scores.zero_().scatter_add_(1, neighbours, (strengths * weights).flatten(1))
        shared = near.gather(1, embedding(items, self.counts.neighbours).flatten(1).long())
        two_steps = (shared.view(*items.shape, -1) * embedding(items, self.counts.strengths)).sum(2)
        rows, own, ages = (torch.as_tensor(array, device=self.device) for array in prefixes.entries())
        visits = [  # in the whole session, and not only its recent items
            scores.scatter_(1, items, 0).index_put_((rows, own), fade**ages, accumulate=True).gather(1, items).log1p()
            for fade in (1.0, 0.9)
        ]

        first = chosen - peak - doubt
        of_first_stage = first.clamp(min=-20), chosen, (two_steps + 1e-5).log(), peak, doubt, *visits, visits[0].sign()
        offered = items[:, None]
        signals = [  # each is sessions x some signals x candidates
            torch.stack([signal.expand_as(first) for signal in of_first_stage], 1),
            *self._repetition(recent, offered),
            *self._likeness(recent, offered),
            *self._co_occurrence(recent, offered),
            *self._category_and_price(recent, offered),
            self._session(recent).expand(-1, -1, items.shape[1]),
            embedding(items, self.of_item).mT,
        ]
        return Shortlist(items, first.masked_fill(promised.isinf(), -torch.inf), torch.cat(signals, 1).mT), promise

    def _repetition(self, recent: Recent, items: Tensor) -> list[Tensor]:
        same = (recent.items == items) * recent.present
        places = torch.arange(1, same.shape[1] + 1, device=self.device)[:, None]
        signals = [same[:, :NAMED], recent.fading(same), (same / places).amax(1, keepdim=True)]
        return [*signals, recent.blends[:, 3:] @ same, (items == recent.items[:, -1:]).float()]

    def _likeness(self, recent: Recent, items: Tensor) -> list[Tensor]:
        theirs, its = embedding(recent.items[..., 0], self.learned), embedding(items[:, 0], self.learned).mT
        other = recent.items != items
        signals = recent.summaries(theirs @ its * other)
        signals += recent.summaries(self.encoder.network.taste(theirs, theirs) @ its)  # had each item been seen alone
        for vectors in self.content.values():
            alike = cosines(vectors, recent, items[:, 0]) * other
            signals += [*recent.summaries(alike), recent.present.mT @ alike.clamp(min=0.1) ** 16]  # near twins
        return signals

    def _co_occurrence(self, recent: Recent, items: Tensor) -> list[Tensor]:
        pairs = self.counts.pairs[paired(recent.items, items)].mT.contiguous()  # sessions x items x sums x candidates
        logs, shares = pairs.log1p(), pairs.index_select(2, self.shared) * self.rarity[recent.items, None]
        links = recent.present.mT @ pairs[:, :, TOGETHER].sign()
        last, before = recent.items[:, :1], recent.items[:, 1:2]
        runs = self.counts.triples[triple(torch.cat([before, last], 1), torch.cat([last, before], 1), items)][..., 0]
        earlier = logs[:, 1:NAMED].index_select(2, self.told_of_earlier) * recent.present[:, 1:NAMED, None]
        return [
            logs[:, 0],
            earlier.flatten(1, 2),
            recent.fading(logs.flatten(2)).view_as(logs[:, 0]),
            runs.log1p() * recent.present[:, 1:2],
            links.log1p(),
            links * recent.blends[:, 3:, :1],
            *recent.summaries(shares[:, :, 0].sqrt()),
            (recent.fading(shares[:, :, 1:].flatten(2)).view(len(items), 3, -1) + 1e-4).log(),
        ]

    def _category_and_price(self, recent: Recent, items: Tensor) -> list[Tensor]:
        theirs, its = self.categories[recent.items], self.categories[items]
        same = ((theirs == its) & (theirs > 0)).float()
        moves = self.counts.category_pairs[torch.cat([paired(theirs[:, :1], its), paired(its, its)], 1)][..., 0]
        theirs, its = self.levels[recent.items], self.levels[items]
        gaps = ((theirs - its).abs() * (theirs * its > 0)).log1p()
        return [recent.blends @ same, moves.log1p(), recent.blends[:, ::2] @ gaps]

    def _session(self, recent: Recent) -> Tensor:
        of_items = embedding(recent.items[..., 0], self.of_item)
        repeats = recent.blends[:, 3:] @ (recent.items == recent.items.mT).float() @ recent.present
        step = (
            self.counts.pairs[paired(recent.items[:, :1], recent.items[:, 1:2])][..., TOGETHER] * recent.present[:, 1:2]
        )
        popularity = of_items[..., :1]
        signals = [recent.lengths.log(), (recent.lengths == 1).float(), repeats.log(), step.log1p()]
        signals += [recent.fading(popularity), (popularity * recent.present)[:, 1:NAMED], of_items[:, 0, :7, None]]
        return torch.cat(signals, 1)


def cosines(unit_vectors: Tensor, recent: Recent, items: Tensor) -> Tensor:
    return embedding(recent.items[..., 0], unit_vectors) @ embedding(items, unit_vectors).mT
