"""Google Analytics 4: export files, BigQuery and the Data API."""
