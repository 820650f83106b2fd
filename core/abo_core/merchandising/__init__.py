"""A shop's own rules and hidden products. `docs/merchandising.md` describes them."""
