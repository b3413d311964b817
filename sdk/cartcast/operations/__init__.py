"""Looking after one shop: checking, training, scoring, watching and erasing."""
