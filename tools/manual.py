"""A MkDocs hook that builds the manual's navigation from its folders, so that a new page needs no entry anywhere."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig

SECTIONS = {
    "start": "Start",
    "tutorials": "Tutorials",
    "how-to": "How-to guides",
    "operating": "Operating",
    "reference": "Reference",
    "theory": "Theory",
    "results": "Results",
    "contributing": "Contributing",
}

LEADING_PAGES = ("index", "quickstart", "guarantees", "traffic", "grid", "files", "running", "certificates")
"""These come first in their section. The other pages follow in the order of their file names."""


def _position(page: Path) -> tuple[int, str]:
    return LEADING_PAGES.index(page.stem) if page.stem in LEADING_PAGES else len(LEADING_PAGES), page.stem


def on_config(config: MkDocsConfig) -> None:
    sections = [
        {title: [f"{folder}/{page.name}" for page in sorted(Path(config.docs_dir, folder).glob("*.md"), key=_position)]}
        for folder, title in SECTIONS.items()
    ]
    config.nav = [{"Home": "index.md"}, *sections]
