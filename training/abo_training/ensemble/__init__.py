"""From the models' candidates to final lists."""
