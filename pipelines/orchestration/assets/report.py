"""The report, which ends a run."""

import dagster as dg

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.spec import Asset, Made
from windowshop.pipelines.report.evidence import gather
from windowshop.pipelines.report.page import report_path, write_report


def report(data: Dataset) -> Made:
    """One HTML page that says which model to use, and how sure that is."""
    memo = write_report(data, gather(data))
    verdict = {"use": memo.facts["model"], "how sure": f"{memo.facts['badge']}. {memo.facts['reason']}"}
    return Made(memo.version, verdict | {"page": dg.MetadataValue.path(report_path(data))})


ASSETS = [Asset("report", report, "html", ["published_model"])]
