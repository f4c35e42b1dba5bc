"""The run folder: its manifest, its preprocessing and its stored data."""
