"""The models' records as rows for a table, in the terminal or the UI."""

from typing import Any

from windowshop.models.evaluation.metrics import SELECTION_METRIC

Record = dict[str, Any]
HEADLINE = ("hit@10", "hit@20", "mrr@20", "ndcg@20", "coverage@20")


def percentages(metrics: dict[str, float]) -> dict[str, float]:
    return {name: round(100 * metrics[name], 2) for name in HEADLINE if name in metrics}


def comparison_rows(records: dict[str, Record]) -> list[dict[str, Any]]:
    return [
        {
            "model": name,
            **percentages(record["test"]),
            "unseen hit@20": percentages(record["slices"].get("unseen target", {})).get("hit@20"),
            f"validation {SELECTION_METRIC}": percentages(record["validation"])[SELECTION_METRIC],
            "train seconds": round(record["train_seconds"], 1),
        }
        for name, record in records.items()
    ]


def slice_rows(record: Record) -> list[dict[str, Any]]:
    return [
        {"slice": name, "examples": found["examples"], **percentages(found)} for name, found in record["slices"].items()
    ]
