"""Many retailers in one job. `docs/fleet.md` describes it."""
