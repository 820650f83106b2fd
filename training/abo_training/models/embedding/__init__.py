"""The nearest products by the vectors that a shop supplies."""
