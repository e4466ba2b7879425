import os

import quick_dagster  # noqa: F401

# A run waits for the disk over a hundred times, which only a power cut would show. Processes that tests start still do.
os.fsync = lambda descriptor: None
