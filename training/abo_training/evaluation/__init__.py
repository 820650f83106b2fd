"""Scoring lists against days that they were not trained on."""
