"""Universal Analytics, closed since July 2024: what people saved, and its API."""
