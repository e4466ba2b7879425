"""What is on disk: readers, downloads, photos, sessions, the vector cache and the model registry."""
