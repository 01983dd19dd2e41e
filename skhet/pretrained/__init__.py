"""Pretrained models: choosing, fetching and running them. Nothing here is public."""
