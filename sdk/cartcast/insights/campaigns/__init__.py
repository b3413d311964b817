"""A decision tree over the results of reminder campaigns."""
