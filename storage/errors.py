from windowshop.storage.redaction import escape_lines, redact


class DataError(Exception):
    """A fault in the user's files or settings. The message names the cause and the fix, and is shown as it is.

    It also goes to logs and to Dagster's history, so it must quote no user ID and no row. URLs in it are redacted here.
    """

    def __init__(self, message: object) -> None:
        super().__init__(escape_lines(redact(str(message))))
