"""How good the scores are, on the shop's own data: comparison, explanation and report."""
