"""From events and a catalog to a run."""
