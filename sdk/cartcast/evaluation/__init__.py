"""How good the scores are on the shop's own data, and what they go by."""
