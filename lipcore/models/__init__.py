"""A trained model, its file, and how a data set is matched with it."""
