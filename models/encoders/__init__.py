"""Pretrained encoders, and the small fitted steps on top of them."""
