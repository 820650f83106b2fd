"""Lists as tables, in files or in BigQuery."""
