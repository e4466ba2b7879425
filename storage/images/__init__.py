"""Product photos: fetched or read, decoded in full and stored by content."""
