"""Recommendations for a whole session. `docs/sessions.md` has the method."""
