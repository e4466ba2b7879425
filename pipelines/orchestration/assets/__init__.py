"""The Dagster assets. Each calls one step, and attaches what a person wants to see."""
