"""HTTP: retries, and downloads of large files."""
