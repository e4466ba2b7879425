"""The wiring: config, Dagster assets and the command line."""
