"""Beyond the `events` table, a customer is known only by a salted hash of their ID."""

import secrets

from windowshop.storage.store.database import literal
from windowshop.storage.store.disk import replacing
from windowshop.storage.store.layout import Layout


def read_salt(layout: Layout) -> str:
    """The data set's own, which is made on first use. Hold its lock."""
    path = layout.salt
    if not path.exists() or not path.stat().st_size:
        with replacing(path) as temporary:
            temporary.write_text(secrets.token_hex(16), encoding="ascii")
    return path.read_bytes().decode("ascii", errors="replace")


def customer_key_sql(user: str, salt: str) -> str:
    """SQL for 60 bits of the SHA-256 of the salt and the ID. A saved model's `customer_key` gives the same."""
    return f"('0x' || left(sha256({literal(salt)} || {user}), 15))::BIGINT"
