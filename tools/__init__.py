"""Programs for those who work on lipserve. They are not part of the installed package."""
