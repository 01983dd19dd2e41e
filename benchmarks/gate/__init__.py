"""Fitting the gate, and what each mechanism under it earns."""
