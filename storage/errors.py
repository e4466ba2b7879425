class DataError(Exception):
    """A fault in the user's files or settings. The message names the cause and the fix, and is shown as it is."""
