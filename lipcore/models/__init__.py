"""Architectures, trained models, and their files."""
