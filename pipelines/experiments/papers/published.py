"""What the two papers print, in percent. Their Prec@k and P@k are `hit@k`. Nothing here is read off a plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

Figures = dict[str, dict[str, float]]  # by row, then by metric


@dataclass(frozen=True)
class Column:
    """One of a paper's data sets."""

    title: str
    counts: dict[str, int]  # by which it is recognised
    figures: dict[str, Figures]  # by the place in the paper
    statistics: dict[str, dict[str, float]] = field(default_factory=dict)  # likewise
    caveat: str = ""


# Zhang et al. Each row has the figures of Cellphones, then Grocery, then Sports.
_TABLE_II = {
    "items": (8_614, 11_638, 18_796),
    "categories": (48, 665, 1_259),
    "events": (196_376, 364_728, 566_504),
    "sessions": (78_026, 127_548, 211_959),
    "mean length": (2.52, 2.86, 2.67),
}
_TABLE_III = {
    "S-POP": (5.32, 2.71, 7.24, 2.85, 20.65, 17.00, 23.64, 17.25, 15.61, 14.56, 17.59, 14.69),
    "SKNN": (21.07, 9.95, 24.71, 10.21, 39.83, 25.15, 41.88, 25.29, 31.79, 21.31, 33.86, 21.46),
    "NARM": (20.59, 15.32, 24.12, 15.56, 40.39, 34.53, 42.41, 34.62, 31.64, 26.94, 34.17, 27.12),
    "SASRec": (23.37, 15.47, 27.58, 15.76, 40.97, 34.76, 43.02, 34.92, 31.54, 26.68, 34.11, 26.87),
    "BERT4Rec": (22.28, 14.39, 27.09, 14.73, 40.59, 34.09, 42.93, 34.31, 31.57, 26.85, 34.32, 27.07),
    "SR-GNN": (21.80, 15.60, 25.08, 15.77, 40.81, 34.89, 42.74, 35.01, 31.96, 27.43, 34.29, 27.51),
    "COTREC": (23.78, 10.82, 28.33, 11.13, 41.28, 30.60, 43.24, 30.75, 32.16, 23.28, 35.13, 23.46),
    "MSGIFSR": (20.92, 14.53, 24.51, 14.77, 41.34, 35.25, 43.40, 35.47, 32.28, 27.56, 34.95, 27.72),
    "MGS": (21.74, 14.29, 25.21, 14.54, 40.92, 35.06, 42.79, 35.20, 31.63, 26.75, 33.76, 26.89),
    "UniSRec": (22.73, 15.36, 26.65, 15.63, 41.40, 35.12, 43.44, 35.24, 31.90, 26.91, 34.41, 27.04),
    "CoHHN": (23.60, 15.77, 27.71, 15.96, 41.58, 35.33, 43.59, 35.58, 32.12, 27.13, 35.02, 27.31),
    "MMSBR": (24.37, 16.47, 29.22, 16.81, 42.10, 35.91, 44.27, 36.06, 32.89, 28.10, 35.64, 28.28),
}
_TABLE_IV = {
    "COTREC": (28.33, 11.13, 43.24, 30.75, 35.13, 23.46),
    "MSGIFSR": (24.51, 14.77, 43.40, 35.47, 34.95, 27.72),
    "MMSBR-mlp": (26.74, 15.95, 42.93, 35.28, 34.67, 27.86),
    "MMSBR": (29.22, 16.81, 44.27, 36.06, 35.64, 28.28),
}
_TABLE_V = {
    "items": (10_245, 13_493, 22_049),
    "categories": (48, 678, 1_312),
    "events": (199_065, 367_674, 571_789),
    "sessions": (78_987, 128_510, 213_787),
    "mean length": (2.52, 2.86, 2.67),
}
_TABLE_VI = {
    "without image": (27.45, 14.85, 41.23, 35.20, 32.14, 27.50),
    "without text": (27.19, 14.69, 41.11, 35.08, 32.22, 27.42),
    "without price": (25.10, 13.35, 42.98, 35.57, 34.78, 27.68),
    "MMSBR": (29.22, 16.81, 44.27, 36.06, 35.64, 28.28),
}


def _amazon(title: str, place: int) -> Column:
    def figures(table: Mapping[str, Sequence[float]], *metrics: str) -> Figures:
        return {row: dict(zip(metrics, values[place * len(metrics) :], strict=False)) for row, values in table.items()}

    return Column(
        title,
        {name: int(_TABLE_II[name][place]) for name in ("items", "events", "sessions")},
        {
            "Table III": figures(_TABLE_III, "hit@10", "mrr@10", "hit@20", "mrr@20"),
            "Table IV": figures(_TABLE_IV, "hit@20", "mrr@20"),
            "Table VI": figures(_TABLE_VI, "hit@20", "mrr@20"),
        },
        {
            "Table II": {name: values[place] for name, values in _TABLE_II.items()},
            "Table V": {name: values[place] for name, values in _TABLE_V.items()},
        },
    )


MMSBR = {title.lower(): _amazon(title, place) for place, title in enumerate(("Cellphones", "Grocery", "Sports"))}

# Ji et al. Its tables could not be read, so these are the figures that its text states. The counts are not the
# paper's: they are those of SR-GNN's published splits, whose preparation it says that it follows.
RMMCNN = {
    "diginetica": Column(
        "Diginetica",
        {"items": 43_097, "training examples": 719_470, "test examples": 60_858},
        {
            "section 4.5.3": {
                "NARM": {"hit@10": 39.89},
                "SR-GNN": {"hit@20": 50.73},
                "RMMCNN": {"hit@10": 36.64, "hit@20": 51.82},
            }
        },
    ),
    "yoochoose": Column(
        "Yoochoose",
        {"training examples": 369_859, "test examples": 55_898},
        {"section 4.5.3": {"RMMCNN": {"hit@10": 60.32, "hit@20": 70.94}}},
        caveat="Its text does not say whether they are of the fraction 1/64 or 1/4.",
    ),
}
