"""The stored events, and what every later step reads from them."""
