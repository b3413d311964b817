"""Google Analytics 4: its BigQuery export, as files or in place."""
