"""Builds the manual as a site, and fetches nothing. Usage: make docs"""

import re
from typing import Any

from sphinx.application import Sphinx

import canfield_env
import canfield_train

# The package imports its names on first use, and autodoc looks only at those that are there.
vars(canfield_train).update(
    {name: getattr(canfield_train, name) for name in canfield_train.__all__}
)

project = "canfield-env"
copyright = "The canfield-env project"
release = canfield_env.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
exclude_patterns = ["_build"]

html_theme = "furo"
html_title = f"{project} {release}"

myst_enable_extensions = ["html_image"]
myst_heading_anchors = 3  # so that a link to a section works as it does in plain Markdown

default_role = "literal"  # docstrings mark code with one backtick, as Markdown does
smartquotes = False  # which would turn the dashes of a flag into one
autodoc_default_options = {"members": True}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "none"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"


def allow_plurals(*arguments: Any) -> None:
    """Docstrings write "`Deal`s", for which reStructuredText wants an escaped space."""
    lines = arguments[-1]
    lines[:] = [re.sub(r"(`\w+`)s\b", r"\1\\ s", line) for line in lines]


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", allow_plurals)
