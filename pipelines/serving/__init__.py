"""The HTTP service. It imports neither Dagster nor the encoders."""
