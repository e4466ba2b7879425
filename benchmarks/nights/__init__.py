"""A simulation of nightly runs on damaged exports. `__main__` says how to run it."""
