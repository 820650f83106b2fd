"""Text similarity."""
