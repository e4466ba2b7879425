"""The options of the commands that ask a model, and what those commands print."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import click

from windowshop.pipelines.cli.commands.base import dataset_option, one_dataset
from windowshop.pipelines.cli.starting import loading
from windowshop.storage.redaction import escape
from windowshop.storage.store.layout import Layout

if TYPE_CHECKING:
    from windowshop.models.filters import Filters
    from windowshop.models.rules import Rules
    from windowshop.models.saved_model import Recommendations, SavedModel

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

_LISTED = 20


def _together(*options: Decorator) -> Decorator:
    return lambda function: reduce(lambda inner, option: option(inner), reversed(options), function)


def _repeated(*names: str, metavar: str, help: str) -> Decorator:
    return click.option(*names, multiple=True, metavar=metavar, help=f"{help}; may be repeated.")


model_options = _together(
    dataset_option,
    click.option("--model", help="Default: the published one."),
    click.option("--why", is_flag=True, help="Give each item's reasons: after a tab, or as a column of --out."),
    _repeated("--pin", "pins", metavar="ID[=POSITION]", help="Put this item there; by default, first"),
    _repeated("--boost", "boosts", metavar="ITEMS=FACTOR", help="Divide these items' positions by the factor"),
    _repeated("--block", "blocks", metavar="ITEMS", help="Not these: an ID, category=NAME or ATTRIBUTE=VALUE"),
    _repeated("--cap", "caps", metavar="NAME=N", help="At most N for each `category`, or each value of an attribute"),
)
shopper_options = _together(
    click.option("--user", metavar="ID", help="The customer, whose history then counts."),
    click.option("--scores", is_flag=True, help="Print each item's score after a tab."),
)
choice_options = _together(
    click.option("-k", default=20, show_default=True, type=click.IntRange(min=1), help="How many items."),
    _repeated("--allow", metavar="ID", help="Only this item"),
    _repeated("--exclude", metavar="ID", help="Not this item"),
    _repeated("--category", "categories", metavar="NAME", help="Only this category"),
    _repeated("--attribute", "attributes", metavar="NAME=VALUE", help="Only items with this value, such as Brand=Acme"),
    click.option("--min-price", type=float, help="Only items of this price or more."),
    click.option("--max-price", type=float, help="Only items of this price or less."),
    click.option(
        "--in-stock-only/--include-out-of-stock",
        default=None,
        help="Default: in stock only, if the model knows the stock.",
    ),
)


@dataclass(frozen=True)
class Asking:
    layout: Layout
    model: "SavedModel"
    filters: "Filters"
    rules: "Rules"  # beside the config's, which the model has

    @classmethod
    @loading()
    def of(cls, project: Path, dataset: str | None, model: str | None, **options: Any) -> Self:
        """From the values of `model_options` but `--why`, and of `choice_options` but `-k`."""
        from pydantic import ValidationError

        from windowshop.models.filters import Filters
        from windowshop.models.rules import Rules
        from windowshop.pipelines.serving.recommend import current_model, first_fault

        written = {kind: options.pop(kind) for kind in Rules.model_fields}
        given = {name: value for name, value in options.items() if value != ()}
        try:
            filters = Filters.model_validate(given | {"attributes": _by_name(given.get("attributes", ()))})
            rules = Rules(**_rules(**written))
        except ValidationError as error:
            raise click.UsageError(first_fault(error)) from error
        layout = Layout(project, one_dataset(project, dataset))
        saved = current_model(project, layout.dataset, model)
        ids = {name: frozenset(true_ids(saved, given[name])) for name in given.keys() & {"allow", "exclude"}}
        return cls(layout, saved, filters.model_copy(update=ids), rules)

    def report_unknown(self, ids: Iterable[str] = ()) -> None:
        """With those of the filters and the rules."""
        named = {*self.filters.exclude, *(self.filters.allow or ()), *(pin.id for pin in self.rules.pins)}
        named.update(item for rule in (*self.rules.boosts, *self.rules.blocks) for item in rule.ids or ())
        _report("IDs", [*ids, *sorted(named - self.model.listing.rows.keys())])
        _report("categories", self.model.unknown_categories(self.filters, self.rules))


def true_ids(model: "SavedModel", ids: Collection[str]) -> list[str]:
    """An ID with control characters may be given as it is, or as it is printed."""
    if not any("\\" in item for item in ids):
        return list(ids)
    printed = {escape(item): item for item in model.listing.rows if escape(item) not in model.listing.rows}
    return [printed.get(item, item) for item in ids]


def print_items(found: "Recommendations", *, scores: bool) -> None:
    for place, item in enumerate(found):
        score = [f"{found.scores[place]:.6g}"] if scores else []
        reasons = [" ".join(reason.text for reason in found.reasons[place])] if found.reasons else []
        click.echo("\t".join(map(escape, [item, *score, *reasons])))


def _report(what: str, names: list[str]) -> None:
    if names:
        more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
        click.echo(f"Skipped unknown {what}: {escape(', '.join(names[:_LISTED]))}{more}", err=True)


def _by_name(pairs: Iterable[str]) -> dict[str, list[str]]:
    attributes: dict[str, list[str]] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.UsageError("Write --attribute NAME=VALUE, such as Brand=Acme.")
        attributes.setdefault(name, []).append(value)
    return attributes


def _rules(pins: Iterable[str], boosts: Iterable[str], blocks: Iterable[str], caps: Iterable[str]) -> dict[str, Any]:
    pinned = (pin.rsplit("=", 1) if "=" in pin else (pin, place) for place, pin in enumerate(pins, 1))
    boosted = (_split(boost, "--boost ITEMS=FACTOR, such as Brand=Acme=2") for boost in boosts)
    capped = (_split(cap, "--cap NAME=N, such as category=2") for cap in caps)
    return {
        "pins": [{"id": item, "position": position} for item, position in pinned],
        "boosts": [_selection(items) | {"factor": factor} for items, factor in boosted],
        "blocks": list(map(_selection, blocks)),
        "caps": [{"per": name, "max": most} for name, most in capped],
    }


def _split(text: str, form: str) -> tuple[str, str]:
    start, equals, number = text.rpartition("=")
    if not equals:
        raise click.UsageError(f"Write {form}.")
    return start, number


def _selection(items: str) -> dict[str, Any]:
    name, value = items.split("=", 1) if "=" in items else ("id", items)
    key = {"id": "ids", "category": "categories"}.get(name.lower())
    return {key: [value]} if key else {"attributes": {name: [value]}}
