"""The features that need more than a session's items: types, times, and the customer's earlier sessions."""

import torch
from torch import Tensor
from torch.nn.functional import embedding, embedding_bag, normalize

from windowshop.models.data.timeline import CART, PURCHASE, TYPES, UNKNOWN
from windowshop.models.nn.session_graphs import paired
from windowshop.models.recommenders.blend.cooccurrence import SparseTable
from windowshop.models.recommenders.blend.habits import Profile
from windowshop.models.recommenders.blend.shoppers import Shoppers

HALF_LIVES = {"1d": 1, "7d": 7, "30d": 30, "120d": 120}  # in days
VISIT_DECAYS = {"last_visits": 0.5, "many_visits": 0.9}  # the weight of a visit against the one after it
MINUTES = 24 * 60
NEVER = 14.0  # the logarithm of more minutes than any event is old

Columns = dict[str, Tensor]  # each is (B, C), or (B, 1) if it is the same for all candidates of a shopper


class ShopperFeatures:
    def __init__(self, profile: Profile, vectors: dict[str, Tensor], categories: Tensor) -> None:
        """`vectors` are the items' unit vectors, (N, width), by the name of their space."""
        self.profile = profile
        self.vectors = vectors
        self.categories = categories

    def __call__(self, shoppers: Shoppers, candidates: Tensor) -> Columns:
        """`candidates` are items, (B, C)."""
        columns = self._session(shoppers) | self._own_events(shoppers, candidates)
        if self.profile.has_customers:
            columns |= self._customer(shoppers) | self._likeness_to_history(shoppers, candidates)
        if CART in self.profile.types:
            in_cart = (shoppers.types == CART) * 0.5**shoppers.ages
            columns["likeness_to_cart"] = self._likeness("embedding", shoppers, in_cart, candidates)
        return columns

    def _session(self, shoppers: Shoppers) -> Columns:
        """Its gaps in time, and its types."""
        own = ~shoppers.in_history
        is_last = own & (shoppers.rows != shoppers.rows.roll(-1))
        is_last[-1:] = own[-1:]
        is_second_last = own & is_last.roll(-1) & ~is_last
        columns = {
            "has_times": shoppers.total(is_last & shoppers.is_timed),
            "minutes_between_last_two": _log_minutes(shoppers.total(shoppers.ages * is_second_last)),
            "minutes_in_session": _log_minutes(shoppers.most(shoppers.ages * own)),
        }
        if self.profile.types:
            columns["has_types"] = shoppers.total(is_last & (shoppers.types != UNKNOWN))
        for kind in self.profile.types:
            columns[f"last_is_{TYPES[kind]}"] = shoppers.total(is_last & (shoppers.types == kind))
            columns[f"session_{TYPES[kind]}s"] = shoppers.total(own & (shoppers.types == kind)).log1p()
        return {name: column[:, None] for name, column in columns.items()}

    def _own_events(self, shoppers: Shoppers, candidates: Tensor) -> Columns:
        """How often and how lately the shopper viewed, carted or bought the candidate itself."""
        slots = torch.full((shoppers.count, len(self.categories)), -1, dtype=torch.int16, device=candidates.device)
        order = torch.arange(candidates.shape[1], dtype=torch.int16, device=candidates.device)
        slots = slots.scatter_(1, candidates, order.expand_as(candidates))[shoppers.rows, shoppers.items]  # (E,)
        entries = (slots >= 0).nonzero()[:, 0]
        places = shoppers.rows[entries] * candidates.shape[1] + slots[entries]  # in the flattened (B, C)
        ages = shoppers.ages[entries]
        types = shoppers.types[entries]
        in_history = shoppers.in_history[entries]

        def total(weights: Tensor) -> Tensor:
            return ages.new_zeros(candidates.numel()).index_add_(0, places, weights.float()).view(candidates.shape)

        def most(values: Tensor) -> Tensor:
            flat = ages.new_zeros(candidates.numel()).scatter_reduce_(0, places, values, "amax")
            return flat.view(candidates.shape)

        freshness = NEVER - _log_minutes(ages)
        kinds = {"event": torch.ones_like(in_history)} | {TYPES[kind]: types == kind for kind in self.profile.types}
        columns = {f"freshness_of_{name}": most(freshness * chosen) for name, chosen in kinds.items()}
        for kind in self.profile.types:
            columns[f"{TYPES[kind]}s_in_session"] = total((types == kind) & ~in_history).log1p()
        if CART in self.profile.types:
            bought = columns.get(f"freshness_of_{TYPES[PURCHASE]}", 0)
            columns["is_in_cart"] = (columns[f"freshness_of_{TYPES[CART]}"] > bought).float()
        if not self.profile.has_customers:
            return columns

        decays = {name: 0.5 ** (ages / half_life) for name, half_life in HALF_LIVES.items()}
        for name, chosen in kinds.items():
            columns[f"earlier_{name}s"] = total(chosen & in_history).log1p()
            for span in decays if name == "event" else ["7d"]:
                columns[f"earlier_{name}s_{span}"] = total(decays[span] * (chosen & in_history)).log1p()
        visits = _visits(shoppers)[:, None]
        visits_ago = shoppers.visits_ago[entries]
        for name, decay in VISIT_DECAYS.items():
            every_visit = (1 - decay**visits) / (1 - decay)
            columns[f"share_of_{name}"] = total(decay**visits_ago * in_history) / every_visit.clamp(min=1)
        for name, weights in _resemblance_of_visits(shoppers).items():
            columns[f"in_{name}"] = total(weights[entries]).log1p()
        count = total(in_history)
        first = most(ages * in_history)
        last = (NEVER - most(freshness * in_history)).expm1() / MINUTES * count.sign()
        return columns | {
            "in_history": count.sign(),
            "share_of_visits": count / (visits + 1),
            "days_since_first": first.log1p(),
            "days_since_last": last.log1p(),
            "own_interval": ((first - last).clamp(min=0) / (count - 1).clamp(min=1)).log1p(),
        }

    def _customer(self, shoppers: Shoppers) -> Columns:
        """How much is known of them, and how given they are to choosing the same again."""
        in_history = shoppers.in_history
        events = shoppers.total(in_history)
        distinct = shoppers.total(in_history / shoppers.history_counts.clamp(min=1))
        repeats = shoppers.total(~in_history & (shoppers.history_counts > 0))
        columns = {
            "has_history": events.sign(),
            "history_events": events.log1p(),
            "history_visits": _visits(shoppers).log1p(),
            "history_repeat_share": (events - distinct) / (events + 1),
            "history_freshness": shoppers.most((NEVER - _log_minutes(shoppers.ages)) * in_history),
            "history_days": shoppers.most(shoppers.ages * in_history).log1p(),
            "session_repeats": repeats.log1p(),
            "session_repeat_share": repeats / (shoppers.total(~in_history) + 0.5),
        }
        return {name: column[:, None] for name, column in columns.items()}

    def _likeness_to_history(self, shoppers: Shoppers, candidates: Tensor) -> Columns:
        lasting = shoppers.in_history * VISIT_DECAYS["many_visits"] ** shoppers.visits_ago
        lately = shoppers.in_history * VISIT_DECAYS["last_visits"] ** (2 * shoppers.visits_ago)
        columns = {f"{name}_like_history": self._likeness(name, shoppers, lasting, candidates) for name in self.vectors}
        columns["embedding_like_last_visits"] = self._likeness("embedding", shoppers, lately, candidates)
        share = torch.zeros_like(candidates, dtype=torch.float32)
        if len(lasting) and self.categories.any():
            table = SparseTable.summing(paired(shoppers.rows, self.categories[shoppers.items]), lasting[:, None])
            rows = torch.arange(shoppers.count, device=candidates.device)[:, None]
            share = table[paired(rows, self.categories[candidates])][..., 0] / (shoppers.total(lasting)[:, None] + 1)
        return columns | {"category_share_of_history": share.sqrt()}

    def _likeness(self, space: str, shoppers: Shoppers, weights: Tensor, candidates: Tensor) -> Tensor:
        """(B, C): the cosine with the mean of the shopper's items, by their `weights`, (E,)."""
        vectors = self.vectors[space]
        starts = torch.searchsorted(shoppers.rows, torch.arange(shoppers.count, device=candidates.device))
        means = embedding_bag(shoppers.items, vectors, starts, mode="sum", per_sample_weights=weights)  # (B, width)
        return (embedding(candidates, vectors) @ normalize(means)[..., None])[..., 0]


def _resemblance_of_visits(shoppers: Shoppers) -> dict[str, Tensor]:
    """Weights of the history's events, (E,), by how much of this session their visit had too."""
    in_history = shoppers.in_history
    _, visits = torch.unique(paired(shoppers.rows, shoppers.visits_ago.long()), return_inverse=True)

    def of_visit(values: Tensor) -> Tensor:
        return torch.zeros_like(shoppers.ages).index_add_(0, visits, (values * in_history).float())[visits]

    sizes = of_visit(in_history).clamp(min=1)
    # An item that is in every visit says little of which one is being repeated.
    shared = of_visit(shoppers.is_in_session / shoppers.history_counts.clamp(min=1).sqrt()) * in_history
    weights = {"like_visits": shared, "most_like_visits": shared**3 / sizes.sqrt()}
    totals = {name: shoppers.total(weight / sizes)[shoppers.rows] for name, weight in weights.items()}
    shares = {name: weight / (totals[name] + 1e-3) for name, weight in weights.items()}
    return shares | {"like_visits_by_size": 10 * shared / sizes, "small_visits": 10 * in_history / sizes}


def _visits(shoppers: Shoppers) -> Tensor:
    """(B,): in each history."""
    return shoppers.most((shoppers.visits_ago + 1) * shoppers.in_history)


def _log_minutes(days: Tensor) -> Tensor:
    return (days * MINUTES).log1p()
