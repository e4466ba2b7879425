"""`blend`: a two-stage recommender. Read its modules in this order. Only `training` needs torch.

model         puts the stages together
networks      the formulas of the retriever's attention and of the ranker, for torch and NumPy alike
entries       a batch of sessions, as flat arrays
cooccurrence  counts of items, pairs and triples; `habits` and `counts` add those of the timeline
shoppers      the types and times of a shopper's events, and their earlier visits
retrieval     the best items by the retriever, co-occurrence, content and history
features      what the ranker is told of each candidate
reasons       the evidence for a recommendation
training      learns the weights and the counts, out of time
kernels       what the compiled loops share; `threads` spreads a batch over the cores, and `warm_up` compiles

Shapes: B sessions, N catalogue items, R recent items of a session, C candidates, F features, D embedding width,
K neighbours of an item. An item is warm if it occurs in the training sessions, and cold if not.
"""
