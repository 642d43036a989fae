"""From a run's config to its trainer: datasets, pools and teachers."""
