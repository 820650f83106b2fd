"""A week in the life of a shop, under steady lookups."""
