"""What each asset does, free of Dagster: a data set in, tables on disk out."""
