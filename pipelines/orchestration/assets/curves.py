"""Training curves for the UI."""

import io

import dagster as dg
from PIL import Image

from windowshop.models.evaluation.metrics import SELECTION_METRIC
from windowshop.pipelines.orchestration.assets.views import picture
from windowshop.pipelines.report.charts import ACCENT, COLOURS, DPI, canvas

PANELS = {
    "loss": "training loss",
    "hit@20": "validation hit@20",
    SELECTION_METRIC: f"validation {SELECTION_METRIC}",
}


def curves(curve: list[dict[str, float]], chosen_epoch: int) -> dg.MarkdownMetadataValue:
    with canvas() as figure:
        figure.set_size_inches(900 / DPI, 230 / DPI)
        figure.subplots_adjust(left=0.07, right=0.98, bottom=0.19, top=0.86, wspace=0.3)
        for axes, (name, title) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
            values = [row[name] for row in curve]
            axes.plot(range(1, len(values) + 1), values, ".-", color=ACCENT, markersize=8, clip_on=False)
            if 1 <= chosen_epoch <= len(values):
                axes.plot(chosen_epoch, values[chosen_epoch - 1], "o", color=COLOURS[1], markersize=10, clip_on=False)
            axes.set_title(title, size="medium", y=1.03)
            axes.set(xlabel="epoch", xlim=(0.5, len(values) + 0.5))
            axes.locator_params("x", nbins=6, integer=True, min_n_ticks=1)
            axes.locator_params("y", nbins=5)
            axes.grid(axis="y")
        figure.savefig(file := io.BytesIO(), format="png")
    image = picture(Image.open(file).convert("RGB"), "png")
    return dg.MetadataValue.md(f"{image}\n\nThe orange point is epoch {chosen_epoch}, which was kept.")
