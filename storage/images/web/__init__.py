"""Asking other hosts for photos."""
