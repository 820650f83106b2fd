"""The indexes behind session recommendations. `docs/sessions.md` has the method."""
