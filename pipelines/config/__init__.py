"""`windowshop.toml`, read and checked."""
