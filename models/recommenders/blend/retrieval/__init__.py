"""The first stage: from a session to its candidates."""
