"""Time, memory and the size of models."""
