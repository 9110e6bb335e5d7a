"""Losses, and the ways of dividing an epoch into steps."""
