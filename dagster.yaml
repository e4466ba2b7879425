# For `dagster dev` in this folder. `windowshop ui` keeps its own, below store/dagster.
telemetry:
  enabled: false
nux:
  enabled: false
retention:
  schedule:
    purge_after_days: 30
  sensor:
    purge_after_days: {skipped: 1, failure: 1, started: 30, success: 30}
