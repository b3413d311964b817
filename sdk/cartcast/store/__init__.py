"""The event store: a Delta table of source rows, and the event table read from it."""
