"""From raw rows to numbered products and cleaned visits."""
