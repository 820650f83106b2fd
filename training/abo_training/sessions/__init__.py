"""What a build learns for session lists, by replaying sessions. See `docs/sessions.md`."""
