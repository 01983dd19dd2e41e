"""The part of `fit` that needs no label of the target, and so can be reused.

Start at `_prepared.prepare`. Nothing here is public.
"""
