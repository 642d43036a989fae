"""What the datasets of a user's own images share: listings, labels and splits."""
