"""All Dagster code: assets, runs, schedules and sensors."""
