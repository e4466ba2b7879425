"""Training curves, drawn with Pillow: a plotting library would cost each run a second to import."""

import dagster as dg
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from windowshop.models.evaluation.metrics import SELECTION_METRIC
from windowshop.pipelines.orchestration.assets.views import picture

PANELS = {
    "loss": "training loss",
    "hit@20": "validation hit@20",
    SELECTION_METRIC: f"validation {SELECTION_METRIC}",
}
WIDTH, HEIGHT, MARGIN = 300, 230, 48
INK, FAINT, LINE, CHOSEN = "#333333", "#e2e2e2", "#4f43dd", "#e8710a"


def curves(curve: list[dict[str, float]], chosen_epoch: int) -> dg.MarkdownMetadataValue:
    image = Image.new("RGB", (WIDTH * len(PANELS), HEIGHT), "white")
    for place, (name, title) in enumerate(PANELS.items()):
        image.paste(_panel(title, [row[name] for row in curve], chosen_epoch), (place * WIDTH, 0))
    return dg.MetadataValue.md(f"{picture(image, 'png')}\n\nThe orange point is epoch {chosen_epoch}, which was kept.")


def _panel(title: str, values: list[float], chosen_epoch: int) -> Image.Image:
    image = Image.new("RGB", (WIDTH, HEIGHT), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(12)
    left, right, top, bottom = MARGIN, WIDTH - 16, 32, HEIGHT - 40
    extent = min(values), max(values)
    for value, y in zip(np.linspace(*extent, 4), np.linspace(bottom, top, 4), strict=True):
        draw.line([left, y, right, y], FAINT)
        draw.text((left - 8, y), f"{value:.3g}", INK, font, "rm")
    points = list(zip(np.linspace(left, right, len(values)), np.interp(values, extent, (bottom, top)), strict=True))
    draw.line(points, LINE, 2)
    for epoch, (x, y) in enumerate(points, 1):
        draw.circle((x, y), 5 if epoch == chosen_epoch else 2, CHOSEN if epoch == chosen_epoch else LINE)
        if (epoch - 1) % (len(values) // 10 + 1) == 0:
            draw.text((x, bottom + 8), str(epoch), INK, font, "mt")
    draw.text(((left + right) / 2, 8), title, INK, font, "mt")
    draw.text(((left + right) / 2, HEIGHT - 16), "epoch", INK, font, "mt")
    return image
