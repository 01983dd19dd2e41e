"""Choosing what to label."""
