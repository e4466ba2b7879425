"""The models' records as rows of a table, for the terminal and the UI."""

from collections.abc import Mapping

from windowshop.models.evaluation.metrics import SELECTION_METRIC
from windowshop.models.trial import Metrics, TestedRecord

Row = dict[str, object]
HEADLINE = ("hit@10", "hit@20", "mrr@20", "ndcg@20", "coverage@20")


def percentages(metrics: Metrics) -> dict[str, float]:
    return {name: round(100 * metrics[name], 2) for name in HEADLINE if name in metrics}


def comparison_rows(records: Mapping[str, TestedRecord]) -> list[Row]:
    return [
        {
            "model": name,
            **percentages(record.test),
            "unseen hit@20": percentages(record.slices.get("unseen target", {})).get("hit@20"),
            f"validation {SELECTION_METRIC}": percentages(record.validation)[SELECTION_METRIC],
            "train seconds": round(record.train_seconds, 1),
        }
        for name, record in records.items()
    ]


def slice_rows(record: TestedRecord) -> list[Row]:
    return [
        {"slice": name, "examples": found["examples"], **percentages(found)} for name, found in record.slices.items()
    ]
