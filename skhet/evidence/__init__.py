"""The first stage of `fit`: score every target row against every class.

Nothing here is public. Each kind of evidence takes arrays and returns scores.
"""
