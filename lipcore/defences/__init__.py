"""Other defences from the literature, for comparison. Each has one file."""
