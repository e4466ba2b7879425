"""From a request in the shop's own words to prefixes, and from a model's ranking to the list that the shop wants."""
