"""Spreading the encoders' work over a Ray cluster."""
