"""What the ranker is told of each candidate. No feature of a candidate depends on the other candidates.

Their names are saved with a model. Its ranker reads them by position, so changing the list takes a migration.
"""
