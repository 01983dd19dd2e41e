"""What the benchmarks share: data sets, the encoder, the protocol and tables."""
