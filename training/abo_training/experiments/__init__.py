"""Judging A/B tests."""
