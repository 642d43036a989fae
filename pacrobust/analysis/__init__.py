"""What is done with a trained network, or with a user's own."""
