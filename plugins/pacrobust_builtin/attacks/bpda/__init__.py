"""The `bpda` attack."""
