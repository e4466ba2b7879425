"""Learning `blend`'s weights and counts, with torch. `learner` leads."""
