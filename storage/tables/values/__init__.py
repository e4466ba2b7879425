"""What a cell says: a number, a price, a time, an ID or a text."""
