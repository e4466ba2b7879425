"""Splits that papers have published."""
