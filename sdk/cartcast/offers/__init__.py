"""Offers and the proof of their profit."""
