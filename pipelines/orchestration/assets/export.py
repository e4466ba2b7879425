"""The tables of recommendations that the config asks for."""

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.spec import Asset, Made
from windowshop.pipelines.orchestration.assets.views import table
from windowshop.pipelines.steps.exports import export_configured
from windowshop.pipelines.steps.graph import EXPORT


def export(data: Dataset) -> Made:
    """The published model's placements for every product or customer, as far as `exports` names any."""
    cached = export_configured(data)
    if not (files := cached.metadata.files):
        return Made(cached.version, {"note": "The config names no placement in `exports`."})
    return Made(cached.version, {"files": table([one.model_dump() for one in files])})


ASSETS = [Asset(EXPORT, export, "csv")]
