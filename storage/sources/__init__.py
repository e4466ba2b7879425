"""One module for each kind of `source` in the config."""
