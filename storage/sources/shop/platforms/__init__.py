"""One module for each vendor's layout."""
