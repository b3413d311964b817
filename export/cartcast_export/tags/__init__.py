"""What to paste or import into a tag manager."""
