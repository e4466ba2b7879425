"""The report, which ends a run."""

import dagster as dg

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.spec import Asset, Made
from windowshop.pipelines.report.evidence import gather
from windowshop.pipelines.report.page import report_path, write_report
from windowshop.pipelines.steps.graph import REPORT


def report(data: Dataset) -> Made:
    """One HTML page that says which model to use, and how sure that is."""
    cached = write_report(data, gather(data))
    verdict = {"use": cached.metadata.model, "how sure": f"{cached.metadata.badge}. {cached.metadata.reason}"}
    return Made(cached.version, verdict | {"page": dg.MetadataValue.path(report_path(data))})


ASSETS = [Asset(REPORT, report, "html")]
