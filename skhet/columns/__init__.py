"""The kinds of column, with one class for each. Nothing here is public.

Start at `_base.ColumnKind`. `_kinds.KINDS` lists the classes.
"""
