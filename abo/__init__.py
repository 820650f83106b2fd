"""Product recommendations for online shops."""
