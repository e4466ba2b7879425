"""Top-k lists, and the metrics of their ranks."""
