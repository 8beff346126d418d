"""Schemas of everything that users write, and the presets."""
