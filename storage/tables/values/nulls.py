"""What databases, dataframes and analytics tools write for "no value"."""

from windowshop.storage.store.database import literal

NULL_WORDS = ("null", "none", "nan", "na", "n/a", "#n/a", "<na>", "\\n", "(not set)", "undefined", "-")


def without_null_words(column: str, value: str | None = None) -> str:
    """SQL for `column`, or a `value` made from it; null where the column says "no value" in words."""
    words = ", ".join(map(literal, NULL_WORDS))
    return f"CASE WHEN strlen({column}) > 9 OR lower({column}) NOT IN ({words}) THEN {value or column} END"
