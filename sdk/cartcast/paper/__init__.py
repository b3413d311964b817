"""The published methods, built as they were published."""
