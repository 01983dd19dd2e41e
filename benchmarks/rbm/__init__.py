"""RBM features."""
