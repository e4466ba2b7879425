"""Splits that papers have published."""

from windowshop.storage.sources.prepared.source import PreparedSource

__all__ = ["PreparedSource"]
