"""Scoring a model, tuning its CRF, and checking a GPU."""
