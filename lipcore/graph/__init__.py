"""The checked graph: its readings, edges, labels, timestamps and splits."""
