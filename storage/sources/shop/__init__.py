"""A shop's own event log and catalogue."""

from windowshop.storage.sources.shop.source import FilesSource

__all__ = ["FilesSource"]
