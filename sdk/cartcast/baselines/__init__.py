"""The published classifiers that score a session once, at its start."""
