"""Putting a model into a merchant's cloud account, and checking it there."""
