"""The path from a prediction request to its result."""
