"""`windowshop status`: what is served, and how that came about. It reads a few small files, and not the config."""

from contextlib import suppress
from typing import Any

from windowshop.storage.store.disk import DamagedError, read_json
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.registry import Registry, version_of
from windowshop.storage.store.step_cache import recall

RECORDED = "seed", "config", "data", "encoders", "pca", "code", "until", "validation", "test"


def status(layout: Layout) -> dict[str, Any]:
    registry = Registry(layout.models)
    history, published = registry.history(), registry.published()
    features = recall(layout, "item_features") if layout.report("item_features").exists() else {}
    versions = {}
    for folder in registry.saved():
        if (version := version_of(folder)) not in versions and (file := folder / "model.json").exists():
            with suppress(DamagedError):
                record = read_json(file)["record"]
                versions[version] = {key: record.get(key) for key in RECORDED}
    return {
        "published": published and published.parent.name,
        "version": published and version_of(published),
        "folder": published and str(published),
        "pinned": history.pinned,
        "pca": features.get("pca"),
        "drift": features.get("drift", {}),
        "history": [vars(entry) for entry in history.entries],
        "versions": versions,
    }


def drift_verdict(drift: dict[str, Any]) -> tuple[bool, str]:
    """Whether the PCAs still suit the catalogue, and the figures."""
    if unfit := [found["finding"] for found in drift.values() if found["refit"]]:
        return False, " ".join([*unfit, "Use `windowshop refit`, and then `windowshop run`."])
    return True, " ".join(found["finding"] for found in drift.values()) or "There is no PCA."


def status_lines(name: str, found: dict[str, Any]) -> list[str]:
    if not found["published"]:
        return [f"{name}: no model has been published. Use `windowshop run`."]
    lines = [f"{name}: {found['version']} is published, from {found['folder']}"]
    if found["pinned"]:
        lines.append("A rollback keeps it there. Runs go on training, and publish again after `windowshop publish`.")
    if found["drift"]:
        suits, finding = drift_verdict(found["drift"])
        lines.append(f"{'' if suits else 'Warning: '}PCA version {found['pca']}. {finding}")
    lines.append("")
    for entry in found["history"]:
        gone = "" if entry["version"] in found["versions"] else " (no longer on disk)"
        lines += [f"{entry['time'] or '':25}  {entry['action']:11}  {entry['version']}{gone}", f"    {entry['reason']}"]
        lines += [
            f"    {row['metric']} on {row['sessions']:,} {row['on']} sessions: {row['ours']:.2%}, and "
            f"{row['theirs']:.2%} for {row['rival']}; the lead is between {row['low']:+.2%} and {row['high']:+.2%}"
            for row in entry["comparisons"]
        ]
    if others := sorted(found["versions"].keys() - {entry["version"] for entry in found["history"]}):
        lines += ["", f"Also on disk: {', '.join(others)}"]
    return lines
