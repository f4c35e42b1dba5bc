"""What a model's offsets have learned, as the DCN paper shows it."""
