# For `dagster dev` in this folder. `windowshop ui` keeps its own, below store/dagster.
telemetry:
  enabled: false
nux:
  enabled: false
