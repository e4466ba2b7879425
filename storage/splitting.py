"""One way to split any source."""

from windowshop.storage.sessions.build import build_sessions
from windowshop.storage.sessions.protocols import SplitSettings
from windowshop.storage.sessions.summary import SplitReport
from windowshop.storage.sources.base import Source
from windowshop.storage.sources.prepared.source import PreparedSource
from windowshop.storage.store.layout import Layout


def split(source: Source, settings: SplitSettings, layout: Layout) -> SplitReport:
    """Write the `sessions` and `items` tables from what `source.ingest` wrote."""
    if isinstance(source, PreparedSource):
        return source.adopt_split(settings, layout)
    defaults = source.protocol_defaults()
    return build_sessions(layout, settings, timezone=source.timezone, max_rejected=source.max_rejected, **defaults)
