"""The report: one page that a merchant can read."""

# The report of a shop whose folder holds this file says that its data is simulated.
SIMULATED_MARKER = "SIMULATED.txt"
