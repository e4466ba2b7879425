class ModelError(Exception):
    """A model cannot be loaded, trained or used. The message names the cause and the fix, and is shown as it is."""
