"""Admission control: work that would cost too much is refused, and large requests take turns."""
