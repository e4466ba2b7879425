"""The McAuley Lab's Amazon reviews."""

from windowshop.storage.sources.amazon.source import AmazonSource

__all__ = ["AmazonSource"]
