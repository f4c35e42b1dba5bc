"""Making a run folder from a dataset."""
