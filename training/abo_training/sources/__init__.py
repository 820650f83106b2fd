"""Reads a shop's files and tables into batches with the event or the catalog schema."""

from abo_training.sources.batch import Batch
from abo_training.sources.catalog import read_catalog
from abo_training.sources.discovery import Source, open_source
from abo_training.sources.events import read_events
from abo_training.sources.piece import Piece

__all__ = ["Batch", "Piece", "Source", "open_source", "read_catalog", "read_events"]
