"""Scoring a network. Attacks only propose points; the verdict is given here."""
