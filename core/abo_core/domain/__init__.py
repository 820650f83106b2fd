"""Products, placements, rules, filters and experiments, without any input or output."""
