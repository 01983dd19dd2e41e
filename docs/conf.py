import skhet

project = "skhet"
copyright = "2026, the skhet developers"
release = skhet.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "benchmarks/tables"]
html_theme = "furo"
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "member-order": "bysource"}
numpydoc_show_class_members = False
templates_path = ["_templates"]
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
}


def setup(app):
    def skip_generated(app, what, name, member, skip, options):
        # scikit-learn generates these, with links into its own manual.
        return True if name.endswith("_request") else None

    app.connect("autodoc-skip-member", skip_generated)
