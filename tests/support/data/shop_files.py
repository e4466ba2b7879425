"""A shop's raw files, written by a test and ingested."""

from windowshop.storage.sources.shop.source import FilesSource
from windowshop.storage.store.disk import read_table
from windowshop.storage.store.layout import Layout


class ShopFiles:
    """A project directory, and the `files` source run on it."""

    def __init__(self, project):
        self.project = project
        self.layout = Layout(project, "shop")

    def write(self, name, content):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def source(self, items=None, timezone="UTC", max_rejected=1.0, keys=None, **events):
        events = {"path": "events.csv", "user": "user", "item": "item", "time": "time"} | events
        items = None if items is None else {"path": "items.csv", "item": "item"} | items
        keys = {"timezone": timezone, "max_rejected": max_rejected} | (keys or {})
        return FilesSource(source="files", events=events, items=items, **keys)

    def ingest(self, **settings):
        return self.source(**settings).ingest(self.layout)

    def events(self, *columns):
        return self._rows("events", columns)

    def products(self, *columns):
        return self._rows("products", columns)

    def _rows(self, name, columns):
        table = read_table(self.layout.table(name))
        values = [table[column].to_pylist() for column in columns]
        return values[0] if len(columns) == 1 else list(zip(*values, strict=True))

    def rejected(self):
        return (self.layout.folder / "rejected.csv").read_text("utf-8-sig").splitlines()[1:]

    def run(self, proposal, **keys):
        """Ingest by what `init` proposed."""
        keys = {key: value for key, value in proposal.dataset.items() if key != "session"} | {"max_rejected": 0} | keys
        return FilesSource(source="files", events=proposal.events, items=proposal.items, **keys).ingest(self.layout)

    def listing(self, *columns):
        return self._rows("listing", columns)
