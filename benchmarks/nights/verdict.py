"""What happened in a night, and whether that keeps the gate's promise."""

from dataclasses import dataclass

LOWEST_RATIO = 0.95
HEADER = f"night  {'what happened':34} exit  {'decision':11} before  hit@20    twin  ratio  store MB  seconds"


@dataclass(frozen=True)
class Night:
    number: int
    label: str  # the damage, and what is unusual in real life
    whole: bool  # whether the export was
    status: int
    action: str
    reason: str
    hit_rate: float
    hit_rate_before: float | None  # of the model that was served before a damaged night's run
    answers_changed: bool  # by a damaged night's run
    megabytes: float
    seconds: float


def ratio(night: Night, twin: Night) -> float:
    return night.hit_rate / twin.hit_rate if twin.hit_rate else 0


def line(night: Night, twin: Night) -> str:
    before = "" if night.hit_rate_before is None else f"{night.hit_rate_before:.1%}"
    text = (
        f"{night.number:5}  {night.label:34} {night.status:4}  {night.action:11} {before:>6}  {night.hit_rate:6.1%}  "
        f"{twin.hit_rate:6.1%}  {ratio(night, twin):5.3f}  {night.megabytes:8.1f}  {night.seconds:7.1f}"
    )
    return text if night.action == "published" else f"{text}\n{'':9}{' '.join(night.reason.split())[:300]}"


def faults(night: Night, twin: Night, *, strict: bool) -> list[str]:
    found = {
        f"the ratio fell to {ratio(night, twin):.3f}": ratio(night, twin) < LOWEST_RATIO,
        f"a whole export was not published ({night.action})": night.whole and night.action != "published",
        f"the twin was not published ({twin.action}): {twin.reason}": twin.action != "published",
        "the run ended in a traceback": night.action == "crashed",
        "a failed run changed what is served": night.action == "failed" and night.answers_changed,
        "a held run exited with 0": strict and night.action not in ("published", "unchanged") and not night.status,
    }
    name = f"night {night.number}" + f" ({night.label})" * bool(night.label)
    return [f"{name}: {fault}" for fault, happened in found.items() if happened]
