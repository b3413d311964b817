"""Putting a model to work: a function, its tags, and a check of both."""
