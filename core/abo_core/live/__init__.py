"""What the server and the stream workers share of the live layer. See `docs/live.md`."""
