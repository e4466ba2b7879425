"""From items to their features: photos, embeddings and the PCA."""
