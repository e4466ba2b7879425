"""The papers' experiments, and their tables and figures."""
