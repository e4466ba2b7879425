"""The evidence for a recommendation that a shopper would understand."""

import math

import torch
from torch import Tensor

from windowshop.models.data.sessions import Indices, Prefixes
from windowshop.models.nn.session_graphs import paired
from windowshop.models.recommenders.base import Reason, ReasonKind
from windowshop.models.recommenders.blend.cooccurrence import HALF_LIVES, NEXT, TOGETHER
from windowshop.models.recommenders.blend.features import Signals, cosines

OFTEN = 3  # times
ALIKE: dict[str, tuple[ReasonKind, float]] = {"text": ("reads_like", 0.7), "image": ("looks_like", 0.75)}  # cosines
TRENDING = 2.0  # times its usual rate


@torch.inference_mode()
def evidence(signals: Signals, prefixes: Prefixes, recommended: Indices) -> list[list[list[Reason]]]:
    recent, items = signals.recent(prefixes), torch.as_tensor(recommended, device=signals.device)
    found: list[list[list[Reason]]] = [[[] for _ in row] for row in recommended]

    def note(kind: ReasonKind, strengths: Tensor, least: float) -> Tensor:
        """Name the session's item with the strongest tie to each recommended one."""
        strongest, places = (strengths * (recent.items != items[:, None])).max(1)
        holds = strongest >= least
        sources = recent.items[..., 0].gather(1, places)[holds]
        for (row, column), source in zip(holds.nonzero().tolist(), sources.tolist(), strict=True):
            found[row][column].append(Reason(kind, source))
        return holds

    pairs = signals.counts.pairs[paired(recent.items, items[:, None])]
    follows = note("often_follows", pairs[..., NEXT], OFTEN)
    note("often_with", pairs[..., TOGETHER] * ~follows[:, None], OFTEN)
    for name, vectors in signals.content.items():
        kind, least = ALIKE[name]
        note(kind, cosines(vectors, recent, items), least)
    ever, lately = signals.counts.items[items, 0], signals.counts.items[items, 2]
    usual = ever * HALF_LIVES[1] / math.log(2)
    for row, column in ((lately >= OFTEN) & (lately >= TRENDING * usual)).nonzero().tolist():
        found[row][column].append(Reason("trending"))
    return found
