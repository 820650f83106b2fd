"""What the home and the store hold, and how it is read and changed."""
