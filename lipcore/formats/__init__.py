"""Readers that turn files and foreign objects into a checked graph."""

from lipcore.formats.files import read_files

__all__ = ["read_files"]
