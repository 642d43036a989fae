"""The search for the worst-case certificates of the suite `verified`, on a fixed grid of priors."""
