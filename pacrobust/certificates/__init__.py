"""PAC-Bayes-kl certificates for randomised networks."""
