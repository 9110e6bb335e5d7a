"""All that is checked and decided before the first epoch."""
