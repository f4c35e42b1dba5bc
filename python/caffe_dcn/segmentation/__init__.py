"""Running and scoring segmenters."""
