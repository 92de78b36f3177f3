"""The Batch dock: choose many pairs, run them, go through the results, and export."""
