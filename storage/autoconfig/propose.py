"""Proposes the config for a shop's files, from their column names and first rows."""

from pathlib import Path

from windowshop.storage.autoconfig import catalogue, description, events, fees, joining
from windowshop.storage.autoconfig.contents import Contents
from windowshop.storage.autoconfig.proposal import Proposal, written_path
from windowshop.storage.autoconfig.sample import Sample, read_sample
from windowshop.storage.errors import DataError
from windowshop.storage.sources.shop.platforms import EVENT_EXPORTS, PRODUCT_EXPORTS
from windowshop.storage.tables.table import listed

_EVENT_ROWS = 50_000
_CATALOGUE_ROWS = 250_000


def propose(event_files: Path, item_files: Path | None, project: Path) -> Proposal:
    """Paths below `project` are written relative to it. A required column that cannot be found is a `DataError`."""
    log = read_sample(event_files, _EVENT_ROWS, EVENT_EXPORTS)
    products = read_sample(item_files, _CATALOGUE_ROWS, PRODUCT_EXPORTS) if item_files else None
    if products and not events.has_visitors(log) and events.has_visitors(products):
        raise DataError(
            f"{log.table.name} names no visitors or orders, and {products.table.name} does. "
            "It seems that --events and --items are the wrong way round."
        )
    proposal = Proposal({"path": written_path(event_files, project)})
    events.propose_visitor(proposal, log)
    events.propose_time(proposal, log)
    description.propose_price(proposal, "events", log)
    if item_files and products:
        proposal.items = {"path": written_path(item_files, project)}
        joining.propose_join(proposal, log, products)
        catalogue.propose_catalogue(proposal, products, project)
        _note_layout(proposal, "items", products)
        proposal.contents = Contents.of(products, proposal.items, is_partial=products.rows >= _CATALOGUE_ROWS)
    else:
        events.propose_item(proposal, log)
        description.propose_description(proposal, "events", log, project)
        proposal.contents = Contents.of(log, proposal.events)
    events.propose_filters(proposal, log)
    fees.propose_fees(proposal, products or log)
    _note_layout(proposal, "events", log)
    proposal.comments = {key: " ".join(comment.split()) for key, comment in proposal.comments.items()}
    return proposal


def _note_layout(proposal: Proposal, table: str, sample: Sample) -> None:
    if not (sample.table.encoding or "utf").startswith("utf"):  # those show in every file
        proposal.keys(table)["encoding"] = sample.table.encoding
        proposal.comments[f"{table}.encoding"] = "As found here. A later export in UTF-8 is read as that all the same."
    if not sample.platform:
        return
    said = [f"An export of {sample.platform.name}."] if sample.platform.name else []
    if columns := listed([rule.column for rule in sample.platform.filters(sample.table)]):
        effect = "drafts and hidden products are not offered" if table == "items" else "what was undone is left out"
        said.append(f"Going by {columns}, {effect}.")
    proposal.comments[f"{table}.path"] = " ".join(said)
