"""AT-PR as its paper and as its code have it, against PGD-AT at two radii."""
