"""A shop's catalogue file, as products."""
