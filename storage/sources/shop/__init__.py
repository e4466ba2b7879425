"""A shop's own event log and catalogue."""
