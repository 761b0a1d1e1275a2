"""Sphinx's settings. `make docs` builds the site from the clone's root, so that the README is its first page."""

from pathlib import Path

import coffea_pu

project, release = "coffea-pu", coffea_pu.__version__
copyright = "the coffea-pu developers"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
root_doc = "README"
include_patterns = ["*.md", "docs/**"]
html_theme, html_title = "furo", f"{project} {release}"
myst_heading_anchors = 3
default_role = "literal"  # the docstrings mark code as Markdown does
napoleon_use_ivar = True
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "member-order": "bysource"}

_SECTIONS = {
    "Tutorials": [f"tutorials/{name}" for name in ("first_look", "cms_analysis", "delphes", "own_data")],
    "Using it": [
        "inputs",
        "methods",
        "nanoaod",
        "calibration",
        "training",
        "validation",
        "clusters",
        "export",
        "extending",
    ],
    "How it does": ["model", "performance", "paper"],
    "Reference": ["results", "plots", "api", "reference"],
    "The project": ["architecture", "../CONTRIBUTING", "../CHANGELOG"],
}


def _add_navigation(app, page, source):
    """The README gets the sidebar here, so that it stays plain Markdown."""
    if page == root_doc:
        for caption, pages in _SECTIONS.items():
            listed = "\n".join(f"docs/{name}" for name in pages)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{listed}\n```\n"


def _keep_bars(app, kind, name, member, options, lines):
    """reStructuredText would take |η| for a substitution."""
    lines[:] = [line.replace("|η|", r"\|η\|") for line in lines]


def _add_index(app, error):
    if error is None:
        Path(app.outdir, f"{root_doc}.html").copy(Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", _add_navigation)
    app.connect("autodoc-process-docstring", _keep_bars)
    app.connect("build-finished", _add_index)
