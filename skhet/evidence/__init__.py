"""The first stage of `fit`: experts score the rows, and a fitted gate weighs them.

Start at `_weighing.weigh_evidence`. Nothing here is public.
"""
