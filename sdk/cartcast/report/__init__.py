"""The report: one page that a merchant can read."""
