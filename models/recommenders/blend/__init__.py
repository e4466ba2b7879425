"""`blend`, a retriever and a ranker. `model` puts them together."""
