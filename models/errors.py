class ModelError(Exception):
    """A model cannot be loaded, trained or used. The message names the cause and the fix, and is shown as it is."""


class DamagedModelError(ModelError):
    """A saved model's files are not as they were saved."""
