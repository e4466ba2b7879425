"""Building blocks that belong to no one paper."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention, threshold

NEVER = -1e4  # a logit that takes no share of a softmax, and unlike -inf gives no NaN


def passing(d: int, *shares: float, bias: float | None = None) -> nn.Linear:
    """A linear map of `len(shares)` concatenated inputs of width d, initialised to their sum weighted by `shares`.

    With this identity-like start, a session's vector resembles its items' before any training.
    """
    layer = nn.Linear(len(shares) * d, d, bias=bias is not None)
    layer.weight = nn.Parameter(torch.cat([share * torch.eye(d) for share in shares], 1))
    if bias is not None:
        nn.init.constant_(layer.bias, bias)
    return layer


def small_embedding(count: int, d: int, spread: float = 0.1) -> nn.Embedding:
    embedding = nn.Embedding(count, d)
    nn.init.normal_(embedding.weight, std=spread)
    return embedding


class Mlps(nn.Module):
    """`count` separate networks with two hidden layers, run as one: (n, inputs) to (n, count, width)."""

    def __init__(self, count: int, inputs: int, width: int) -> None:
        super().__init__()
        sizes = inputs, width, width  # of each layer's input
        self.weights = nn.ParameterList(torch.randn(count, size, width) * size**-0.5 for size in sizes)
        self.biases = nn.ParameterList(torch.zeros(count, 1, width) for _ in sizes)

    def forward(self, x: Tensor) -> Tensor:
        x = x.expand(len(self.biases[0]), -1, -1)  # (count, n, inputs)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias, x.relu() if depth else x, weight)
        return x.transpose(0, 1)


class TransformerLayer(nn.Module):
    """Self-attention and then a feed-forward network, each normalised first and added to its input."""

    def __init__(self, d: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(d)
        self.feed_norm = nn.LayerNorm(d)
        self.query = nn.Linear(d, d, bias=False)
        self.key = nn.Linear(d, d, bias=False)
        self.value = nn.Linear(d, d, bias=False)
        self.mix = nn.Linear(d, d, bias=False)
        self.widen = nn.Linear(d, 2 * d, bias=False)
        self.narrow = nn.Linear(2 * d, d, bias=False)
        # A layer starts as the identity, so a deep stack learns as soon as a shallow one.
        nn.init.zeros_(self.mix.weight)
        nn.init.zeros_(self.narrow.weight)

    def forward(self, tokens: Tensor, skip: int = 0) -> Tensor:
        """(n, tokens, d) to (n, tokens - skip, d). The first `skip` tokens are attended to, but get no output."""
        normed = self.attention_norm(tokens)
        parts = self.query(normed[:, skip:]), self.key(normed), self.value(normed)
        # (n, heads, tokens, d / heads)
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        tokens = tokens[:, skip:] + self.mix(scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        output: Tensor = tokens + self.narrow(self.widen(self.feed_norm(tokens)).relu_())
        return output


def as_distance_target(points: Tensor) -> Tensor:
    """(points, d) to the (points, d + 2) that `distances` needs. Unlike in torch.cdist, it serves all queries."""
    return torch.cat([points, points.square().sum(1, keepdim=True), torch.ones_like(points[:, :1])], 1)


def distances(queries: Tensor, targets: Tensor) -> Tensor:
    """Every Euclidean distance, from one matrix product: |q - t|² = -2 q·t + |t|² + |q|².

    (queries, d) and (targets, d + 2) give (queries, targets).
    """
    terms = torch.cat([-2 * queries, torch.ones_like(queries[:, :1]), queries.square().sum(1, keepdim=True)], 1)
    return threshold(terms @ targets.T, 1e-6, 1e-6, inplace=True).sqrt()  # the root has no slope at zero


class Gelu(nn.Module):
    """On a CPU torch's own keeps a plan for each shape that it meets. Those fragment the heap by a megabyte a step."""

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.special.ndtr(x)  # type: ignore[no-any-return]


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """On a CPU torch draws a number for each entry, which is slow. Here one serves eight, so rates go in 256ths."""
    if not training or not rate or x.device.type != "cpu":
        return nn.functional.dropout(x, rate, training)
    draws = torch.empty(x.numel() // 8 + 1, dtype=torch.int64, device="cpu").random_(-(2**63), None).view(torch.uint8)
    dropped = min(round(256 * rate), 255)
    return x * (draws[: x.numel()].view(x.shape) >= dropped).to(x.dtype).mul_(256 / (256 - dropped))


def by_column(vectors: Tensor) -> Tensor:
    """The same (items, width) matrix in column-major order, in which a CPU scores one session four times faster."""
    return vectors.T.contiguous().T


def best_columns(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """As `scores.topk(k)`, but several times faster on a CPU. The best k lie in the k groups with the best maxima.

    (rows, columns) gives the values and their columns, both (rows, k).
    """
    size = int((scores.shape[1] / k) ** 0.5)
    if size < 4:
        return scores.topk(k)
    groups = scores.shape[1] // size
    best = scores[:, : groups * size].view(len(scores), size, groups).amax(1).topk(k, sorted=False).indices
    members = best[:, None] + groups * torch.arange(size, device=scores.device)[:, None]  # (rows, size, k)
    left_over = torch.arange(groups * size, scores.shape[1], device=scores.device).expand(len(scores), -1)
    columns = torch.cat([members.flatten(1), left_over], 1)
    values, places = scores.gather(1, columns).topk(k)
    return values, columns.gather(1, places)
