"""A/B tests. `docs/experiments.md` describes them."""
