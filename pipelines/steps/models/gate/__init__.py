"""The gate: whether an export is whole, and whether a new model serves as well as the live one."""
