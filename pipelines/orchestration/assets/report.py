"""The report, which ends a run."""

from urllib.parse import quote

import dagster as dg

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.spec import Asset, Made
from windowshop.pipelines.report.evidence import gather
from windowshop.pipelines.report.page import report_path, write_report
from windowshop.pipelines.steps.graph import REPORT

REPORTS = "/reports"  # where `windowshop ui` serves the pages


def asset(*, linked: bool) -> Asset:
    def report(data: Dataset) -> Made:
        """One HTML page that says which model to use, and how sure that is."""
        cached = write_report(data, gather(data))
        verdict = {"use": cached.metadata.model, "how sure": f"{cached.metadata.badge}. {cached.metadata.reason}"}
        # Without a host, so that it holds behind a tunnel or a proxy.
        link = {"page": dg.MetadataValue.url(f"{REPORTS}/{quote(data.name)}")} if linked else {}
        return Made(cached.version, link | verdict | {"file": dg.MetadataValue.path(report_path(data))})

    return Asset(REPORT, report, "html")
