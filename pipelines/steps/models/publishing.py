"""What a run changes in what is live: first the catalogue, and then the model. Each has to pass the gate."""

from contextlib import suppress
from pathlib import Path

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.item_features import current_features
from windowshop.pipelines.steps.models.bucket import BucketError, update_bucket
from windowshop.pipelines.steps.models.gate.export_check import check_export
from windowshop.pipelines.steps.models.gate.judge import Verdict, judge, judge_first
from windowshop.pipelines.steps.models.refresh import has_same_weights, refreshed, what_changed, whole_live
from windowshop.pipelines.steps.models.training import compare, is_trained
from windowshop.storage.errors import DataError
from windowshop.storage.store.history import Action, History, catalogue_of, version_of
from windowshop.storage.store.registry import Registry, short_hash

ACCEPT = "If that is right, `windowshop publish` accepts it. Otherwise the next whole export goes live by itself."


def refresh_served(data: Dataset) -> list[Path]:
    """Give the live model and each current one the present catalogue, and return their new folders."""
    registry = data.registry
    with registry.lock():
        live = restored(registry)
        changed = [new] if live and (new := _refresh_live(data, live)) else []
        for old in registry.currents().values():
            if (new := refreshed(data, old)) and new != old:
                registry.make_current(new)
                changed.append(new)
    with suppress(BucketError):  # it must not hold up the training, and `decide` tries again
        update_bucket(registry, data.run.publish_to)
    return list(dict.fromkeys(changed))


def decide(data: Dataset) -> None:
    """Publish the best model on validation if the gate lets it through."""
    registry = data.registry
    best = compare(data)[0].folder
    while True:
        refresh_served(data)
        history = registry.history()
        verdict = None if is_settled(registry, best) else _verdict(data, history, best)
        with registry.lock():
            if registry.history() != history:  # a rollback came in between
                continue
            if verdict is not None:
                action: Action = "published" if verdict.passed else "held" if history.pinned else "turned away"
                before = history.live_before(catalogue_of(best)) if verdict.passed else None
                registry.note(action, best, verdict.reason, verdict.comparisons, before)
            registry.retire_all_but(data.models)
            break
    if whole_live(registry) is None:
        raise DataError(
            f"No accepted model is whole, and {version_of(best)} has not passed the gate. Restore {registry.folder} "
            "from a backup, or serve that one all the same with `windowshop publish`."
        )
    update_bucket(registry, data.run.publish_to)


def is_settled(registry: Registry, best: Path) -> bool:
    """Whether nothing is left to decide about the `best` model."""
    history = registry.history()
    decision = history.decision
    live = whole_live(registry)
    if live is None or decision is None or decision.version != version_of(best):
        return False
    if history.pinned:
        return True
    if decision.action == "turned away":
        return history.entries[-1] == decision and decision.folder == registry.name_of(best)
    return decision.action == "published" and (version_of(live) == version_of(best) or history.was_left_on_purpose)


def held_back(data: Dataset) -> list[str]:
    """What the last run made that is not live, with why, and what to do about it."""
    registry = data.registry
    history = registry.history()
    live = registry.current()
    catalogue = short_hash(current_features(data).catalogue)
    held = []
    if (entry := history.catalogue_hold) and catalogue_of(Path(entry.folder)) == catalogue != catalogue_of(live):
        held.append(f"The new catalogue is held back, and the old one stays live. {entry.reason}")
    if (decision := history.decision) and decision.action != "published" and decision.version != version_of(live):
        reason = "It has the same catalogue." if held and entry and entry.reason == decision.reason else decision.reason
        held.append(f"{decision.version} was {decision.action}. {reason}")
    advice = "`windowshop publish` ends the rollback." if history.pinned else ACCEPT
    return [*held, advice] if held else []


def restored(registry: Registry) -> Path | None:
    """The live folder, after going back from a damaged one to the last whole one that was accepted. Hold the lock."""
    published = registry.published()
    live = whole_live(registry)
    if published and live and live != published:
        registry.note("restored", live, f"{registry.name_of(published)} is damaged or gone.")
    return live


def _refresh_live(data: Dataset, live: Path) -> Path | None:
    registry = data.registry
    history = registry.history()
    target = registry.version(live.parent.name, live.name, current_features(data).catalogue)
    if target == live:
        return None
    if history.catalogue_rolled_back_from == catalogue_of(target):
        verdict = Verdict(False, "It is the one that the rollback left.")
    elif findings := check_export(data, live).catalogue:
        verdict = Verdict(False, " ".join(findings))
    elif not refreshed(data, live):
        return None
    else:
        # The same weights give the same scores, as after a change of stock.
        verdict = Verdict(True, "") if has_same_weights(live, target) else judge(target, live)
    if not verdict.passed:
        registry.note("catalogue held", target, verdict.reason, verdict.comparisons)
        return None
    # Where this export brings a new model too, a rollback from that should undo both.
    before = None if all(is_trained(data, name) for name in data.models) else registry.name_of(live)
    registry.note("refreshed", target, what_changed(data, live, target), verdict.comparisons, before)
    return target


def _verdict(data: Dataset, history: History, best: Path) -> Verdict | None:
    """None where only the catalogue is at stake, which has been judged already."""
    live = whole_live(data.registry)
    if history.pinned:
        return None if live == best else Verdict(False, f"A rollback keeps {history.served[-1].version} in place.")
    if live is None:
        if history.was_turned_away(version_of(best)):
            return Verdict(False, "It was turned away before, and no accepted model is whole to compare it with.")
        return judge_first(best, data.models)
    if live == best:  # as when a change to the config was taken back
        return Verdict(True, "It is the best on validation again, and was being served.")
    if findings := check_export(data, live):
        return Verdict(False, str(findings))
    return judge(best, live)
