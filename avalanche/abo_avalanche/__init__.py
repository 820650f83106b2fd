"""From a run to a live generation in the store."""
