"""What a shop can learn from its events and campaigns, beyond scores."""
