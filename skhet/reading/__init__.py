"""From a Table to scaled Features. Start at `_featurizer.Featurizer`."""
