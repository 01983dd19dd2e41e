"""The classifier that projects every domain into one label space."""

from skhet.embedding._classifier import HeteroEmbeddingClassifier

__all__ = ["HeteroEmbeddingClassifier"]
