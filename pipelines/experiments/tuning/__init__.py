"""Choosing each model's settings on validation data."""
