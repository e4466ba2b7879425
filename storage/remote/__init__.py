"""Tables that are kept in a bucket or a database, copied to local files for the readers."""
