"""From events to sessions, split by time into training, validation and test."""
