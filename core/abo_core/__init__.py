"""What the components share: settings, schemas, runs, the codec, stores and rules."""
