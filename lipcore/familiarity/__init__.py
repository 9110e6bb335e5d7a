"""Out-of-distribution detection: whether an input is unlike a model's training data, and why."""

from lipcore.familiarity.fitting import with_input_profile

__all__ = ["with_input_profile"]
