"""Moon and Carbonell's experiments, repeated."""
