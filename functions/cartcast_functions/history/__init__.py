"""Visitors' recent events, for callers that send one event at a time."""
