"""The store on disk: its layout, atomic writes, locks, caches and the model registry."""
