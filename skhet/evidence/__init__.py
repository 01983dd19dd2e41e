"""The first stage of `fit`: score every target row against every class.

Each kind of evidence is a subclass of `_base.Evidence` in a file of its own, and is
listed in `_kinds.py`. `_combiner.py` turns their scores into pseudo-labels. Nothing
here is public.
"""
