"""This code against release 0.3.0, each with its own models, on the same packages."""
