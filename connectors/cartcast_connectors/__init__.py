"""Analytics sources and their saved files become rows of the event table."""
