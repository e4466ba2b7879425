"""`blend`: a two-stage recommender. Read its modules in this order.

model         puts the stages together, and trains them out of time
retriever     a network that scores the whole catalogue
cooccurrence  counts of items, pairs and triples
recent        a session's newest items, and pooling over them
candidates    the best items by the retriever, co-occurrence and content
features      what the ranker is told of each candidate
ranker        a network that corrects the retriever's score for each candidate
reasons       the evidence for a recommendation

Shapes: B sessions, N catalogue items, R recent items of a session, C candidates, F features, D embedding width,
K neighbours of an item. An item is warm if it occurs in the training sessions, and cold if not.
"""
