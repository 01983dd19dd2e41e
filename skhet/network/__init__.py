"""Moon and Carbonell's network, and its training. It knows arrays, and no estimator."""
