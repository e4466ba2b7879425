"""The one trainer, with its batches and its optimiser."""
