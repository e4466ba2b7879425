"""The McAuley Lab's Amazon reviews."""
