"""What `run` and `demo` print for a person."""

from pathlib import Path

import click
from tabulate import tabulate

from windowshop.pipelines.orchestration.summary import RunSummary
from windowshop.pipelines.serving.recommend import current_model
from windowshop.pipelines.steps.models.summaries import comparison_rows
from windowshop.storage.store.disk import read_table
from windowshop.storage.store.layout import Layout


def print_summary(name: str, summary: RunSummary) -> None:
    counts = summary.counts
    split = summary.split
    computed = ", ".join(f"{kind} {count:,}" for kind, count in summary.computed.items() if count)
    click.echo(f"\n{name}: {counts.events:,} events in {counts.sessions:,} sessions, {counts.items:,} items")
    for note in summary.notes:
        click.echo(note)
    for warning in summary.warnings:
        if warning != " ".join(summary.held):  # that comes last
            click.echo(f"Warning: {warning}")
    click.echo(f"Computed in this run: {computed or 'nothing'}")
    if summary.refreshed:
        click.echo(f"Models that took in the catalogue without training: {summary.refreshed}")
    if summary.hide_items:
        click.echo(
            f"For these figures, {100 * summary.hide_items:g}% of the items were hidden from training (hide_items)."
        )
    if summary.objective != "next":
        click.echo(f"These figures are for the objective {summary.objective}, so only products that were bought count.")
    best = next(iter(summary.models.values()))
    examples = best.test["examples"]
    click.echo(f"\nPercent of {examples:,} test examples, under the {split.protocol} protocol:")
    click.echo(tabulate(comparison_rows(summary.models), "keys", floatfmt=".2f", missingval="-"))
    if best.carried_on:
        click.echo(best.figures_note)
    click.echo(f"\n{_outcome(summary)}\n\nThe report: {summary.report}")


def _outcome(summary: RunSummary) -> str:
    decision = summary.decision
    served = summary.published
    assert decision  # every run that ends has made one
    if (decision.version, decision.action) == (summary.version, "published") and not (summary.pinned or summary.held):
        return f"Published {served}: {summary.folder}\n{decision.reason}"
    still = f"Still serving {served}{' after a rollback' * summary.pinned}: {summary.folder}"
    return "\n".join([*summary.held, still])


def print_sample(project: Path, dataset: str) -> None:
    """The start of the newest session, and what the published model would show for it."""
    layout = Layout(project, dataset)
    items = read_table(layout.table("items"), ["item_id", "text"]).to_pydict()
    texts = dict(zip(items["item_id"], items["text"], strict=True))
    session = [items["item_id"][row] for row in read_table(layout.table("sessions"))["items"][-1].as_py()[:2]]
    model = current_model(project, dataset)
    lists = {
        "A shopper has looked at:": session,
        "Recommended next:": model.recommend(session, k=5),
        "Bought together with the last of the two:": model.recommend(session[-1:], k=3, placement="together"),
    }
    products = model.recommender.catalogue.ids
    for title, ids in lists.items():
        click.echo("\n".join(["", title, *(f"  {item}  {texts[products[model.listing.rows[item]]]}" for item in ids)]))
