"""Who is likely to come back and buy, as lists and as bands in GA4."""
