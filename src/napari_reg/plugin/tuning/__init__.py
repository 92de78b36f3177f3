"""The window in which a recipe is tuned."""
