"""Building blocks for compiled loops."""
