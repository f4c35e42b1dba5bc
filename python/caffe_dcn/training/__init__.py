"""Training a run folder, alone or on several ranks."""
