"""Sphinx's settings. The pages are plain Markdown, so that they read the same on GitHub."""

import re

import gpuforest

project, release = "gpuforest", gpuforest.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
myst_heading_anchors = 3
default_role = "code"
highlight_language = "text"
toc_object_entries_show_parents = "hide"

autodoc_typehints = "none"  # The docstrings give the types in words.
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, _MetadataRequester",
    "exclude-members": "set_fit_request, set_output, set_predict_request, set_score_request",
}
napoleon_custom_sections = [("Attributes", "params_style")]  # Others lose a final underscore.
napoleon_use_param = False
napoleon_use_rtype = False


def add_directives(_app, page, source):
    """Make the index's links the sidebar, and document each module that api.md lists."""
    if page == "index":
        for section in source[0].split("\n## ")[1:]:
            caption = section.partition("\n")[0]
            pages = "\n".join(re.findall(r"^- \[.*?\]\((.*?)\.md\)", section, re.MULTILINE))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"
    if page == "api":
        for module in dict.fromkeys(
            re.findall(r"^\| `(gpuforest[\w.]*)`", source[0], re.MULTILINE)
        ):
            source[0] += f"\n## {module}\n\n```{{eval-rst}}\n.. automodule:: {module}\n```\n"


def setup(app):
    app.connect("source-read", add_directives)
