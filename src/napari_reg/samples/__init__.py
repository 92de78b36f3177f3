"""Simulated pairs."""
