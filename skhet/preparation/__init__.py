"""The part of `fit` that sees no label of the target, and so can be reused.

Raw rows become named blocks of features and a neighbour graph: `PreparedData`.
Nothing here is public.
"""
