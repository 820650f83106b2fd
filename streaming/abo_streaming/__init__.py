"""From the queue of live events to Redis and the archive."""
