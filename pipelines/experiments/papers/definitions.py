"""The experiments of the two papers: which models and variants each compares, and on what."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from windowshop.pipelines.experiments.papers import published
from windowshop.storage.errors import DataError

TITLES = {
    "spop": "S-POP",
    "sknn": "SKNN",
    "narm": "NARM",
    "stamp": "STAMP",
    "sasrec": "SASRec",
    "bert4rec": "BERT4Rec",
    "srgnn": "SR-GNN",
    "cotrec": "COTREC",
    "msgifsr": "MSGIFSR",
    "mgs": "MGS",
    "unisrec": "UniSRec",
    "cohhn": "CoHHN",
    "mmsbr": "MMSBR",
    "rmmcnn": "RMMCNN",
}


@dataclass(frozen=True)
class Row:
    label: str
    model: str
    settings: dict[str, Any] = field(default_factory=dict)  # over the model's own
    features: dict[str, Any] = field(default_factory=dict)  # over the data set's `features`
    needs: tuple[str, ...] = ()  # the inputs without which the change would change nothing


@dataclass(frozen=True)
class Sweep:
    key: str
    symbol: str  # the paper's
    values: tuple[float, ...]
    of: Literal["settings", "features"] = "settings"
    needs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    place: str  # in the paper
    kind: Literal["statistics", "comparison", "cold start", "session length", "by k"] = "comparison"
    rows: tuple[Row, ...] | Sweep | None = None  # None for all the models of the main table
    metrics: tuple[str, ...] = ("hit@20", "mrr@20")
    figures: str | None = None  # the place of the published figures that stand beside it
    note: str = ""
    group: str | None = None


@dataclass(frozen=True)
class Paper:
    name: str  # also that of its model
    authors: str
    baselines: tuple[str, ...]
    columns: dict[str, published.Column]
    experiments: tuple[Experiment, ...]

    def chosen(self, only: Sequence[str], models: Sequence[str] = ()) -> list[Experiment]:
        """The experiments that have one of these names or groups and compare one of these models. None means any."""
        names = dict.fromkeys(name for found in self.experiments for name in (found.group, found.name) if name)
        if unknown := [name for name in only if name not in names]:
            raise DataError(f"{self.name} has no experiment '{unknown[0]}'. It has: {', '.join(names)}.")
        named = [found for found in self.experiments if not only or found.name in only or found.group in only]
        if comparing := [found for found in named if not models or self._compares(found, models)]:
            return comparing
        raise DataError(f"None of {', '.join(only)} compares {' or '.join(models)}. Add {self.name} to --models.")

    def _compares(self, experiment: Experiment, models: Sequence[str]) -> bool:
        if isinstance(experiment.rows, Sweep):
            return self.name in models
        return not experiment.rows or any(row.model in models for row in experiment.rows)

    def column(self, name: str) -> published.Column:
        if name not in self.columns:
            raise DataError(f"The {self.name} paper has no data set '{name}'. It has: {', '.join(self.columns)}.")
        return self.columns[name]


def model_row(name: str) -> Row:
    return Row(TITLES.get(name, name), name)


def _ablation(name: str, title: str, place: str, *rows: Row, figures: str | None = None, note: str = "") -> Experiment:
    return Experiment(name, title, place, rows=rows, figures=figures, note=note, group="ablations")


def _sweep(title: str, place: str, note: str, sweep: Sweep) -> Experiment:
    note += " These are test figures: choose settings with `windowshop tune`."
    return Experiment(sweep.key, title, place, rows=sweep, note=note, group="hyperparameters")


AT_10_AND_20 = "hit@10", "mrr@10", "hit@20", "mrr@20"
BY_K = tuple(f"{name}@{k}" for name in ("hit", "mrr") for k in (1, 5, 10, 20, 50))
PLOT_ONLY = "The paper gives only a plot."
UNREAD = "Only the figures that the paper's text states are on record, not those of its tables."

_MMSBR = model_row("mmsbr")
MMSBR = Paper(
    "mmsbr",
    "Zhang et al.",
    ("spop", "sknn", "narm", "sasrec", "bert4rec", "srgnn", "cotrec", "msgifsr", "mgs", "unisrec", "cohhn"),
    published.MMSBR,
    (
        Experiment("data", "The data", "Tables II and V", "statistics", rows=()),
        Experiment("main", "All models", "Table III", metrics=AT_10_AND_20, figures="Table III"),
        _ablation(
            "contrast",
            "Contrast with pseudo-modalities",
            "Figure 3",
            Row("MMSBR-con", "mmsbr", {"contrast_weight": 0}, needs=("pseudo",)),
            Row("MMSBR-pse", "mmsbr", {"contrast": "direct"}, needs=("text", "image")),
            _MMSBR,
            note=PLOT_ONLY,
        ),
        _ablation(
            "fusion",
            "The pivot transformer",
            "Table IV",
            model_row("cotrec"),
            model_row("msgifsr"),
            Row("MMSBR-mlp", "mmsbr", {"fusion": "mlp"}),
            _MMSBR,
            figures="Table IV",
        ),
        _ablation(
            "price",
            "Prices as distributions",
            "Figure 4",
            Row("MMSBR-de", "mmsbr", {"price": "point"}, needs=("price",)),
            _MMSBR,
            note=PLOT_ONLY,
        ),
        _ablation(
            "modalities",
            "What each modality adds",
            "Table VI",
            *(Row(f"without {x}", "mmsbr", {"without": [x]}, needs=(x,)) for x in ("image", "text", "price")),
            _MMSBR,
            figures="Table VI",
        ),
        Experiment("cold_start", "Cold start", "Figure 5", "cold start", note=PLOT_ONLY),
        Experiment(
            "session_length",
            "Session length",
            "Figure 6",
            "session length",
            note=f"{PLOT_ONLY} A session's length includes its target.",
        ),
        Experiment("by_k", "Metrics by k", "Table III", "by k", metrics=BY_K, figures="Table III"),
        _sweep(
            "Layers of the pivot transformer",
            "Figure 7",
            f"{PLOT_ONLY} It chose 3, and 4 for Sports.",
            Sweep("layers", "R", (1, 2, 3, 4, 5)),
        ),
        _sweep(
            "Features of a modality", "Figure 7", f"{PLOT_ONLY} It chose 4.", Sweep("features", "C", (2, 4, 6, 8, 10))
        ),
        _sweep("Tokens in the pivot", "Figure 7", f"{PLOT_ONLY} It chose 4.", Sweep("pivots", "T", (1, 2, 3, 4, 5, 6))),
        _sweep(
            "Weight of the contrastive loss",
            "section 5.5",
            "The paper fixes it at 0.01, and tries no other value.",
            Sweep("contrast_weight", "λ", (0.001, 0.01, 0.1, 1), needs=("pseudo",)),
        ),
        _sweep(
            "Labels in a pseudo-text",
            "section 5.5",
            "The paper fixes it at 2, and tries no other value.",
            Sweep("labels", "l", (1, 2, 3, 5), "features", ("labels",)),
        ),
        _sweep(
            "Price levels",
            "section 5.5",
            "The paper fixes it at 100, and tries no other value.",
            Sweep("price_levels", "ρ", (5, 20, 100, 200), "features", ("amounts",)),
        ),
    ),
)

RMMCNN = Paper(
    "rmmcnn",
    "Ji et al.",
    ("narm", "stamp", "srgnn"),
    published.RMMCNN,
    (
        Experiment("data", "The data", "Table 1", "statistics", rows=(), note=UNREAD),
        Experiment("main", "All models", "Table 3, Figures 2 and 3", figures="section 4.5.3", note=UNREAD),
        _ablation(
            "variants",
            "External and internal features",
            "Table 4, Figures 4 and 5",
            *(Row(f"RMMCNN-{x.upper()}", "rmmcnn", {"variant": x}) for x in ("exter", "inter", "joint")),
            note=UNREAD,
        ),
        Experiment(
            "by_k", "Metrics by k", "Table 5, Figure 6", "by k", metrics=BY_K, figures="section 4.5.3", note=UNREAD
        ),
    ),
)

PAPERS = {paper.name: paper for paper in (MMSBR, RMMCNN)}
