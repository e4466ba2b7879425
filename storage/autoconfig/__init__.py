"""Proposing a config from a shop's files."""
