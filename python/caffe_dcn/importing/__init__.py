"""Run folders from other projects' models."""
