"""Turns raw rows into numbered products and cleaned visits."""
