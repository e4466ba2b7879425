"""Raw click logs: Yoochoose and Diginetica."""

from windowshop.storage.sources.clicks.diginetica import DigineticaSource
from windowshop.storage.sources.clicks.yoochoose import YoochooseSource

__all__ = ["DigineticaSource", "YoochooseSource"]
