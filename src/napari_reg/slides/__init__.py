"""Aligning images that are too large to compare whole: tiles are matched, and one field fitted."""
