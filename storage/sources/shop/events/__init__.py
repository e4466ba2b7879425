"""A shop's event log, as the events that shoppers chose."""
