"""The prototxts of the papers' models."""
