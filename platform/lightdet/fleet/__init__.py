"""Fleets, and the releases built for them."""
