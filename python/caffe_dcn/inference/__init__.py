"""Trained models, and what they make of a photo."""
