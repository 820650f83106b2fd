"""Scoring the products that share visits, without ever building the table of pairs."""
