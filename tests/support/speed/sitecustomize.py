"""Python runs this in each process that the tests start, since conftest.py puts this folder on PYTHONPATH."""

import gc

gc.set_threshold(100_000)  # as `windowshop run` does, or much of a large import goes to searching for cycles
