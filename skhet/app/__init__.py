"""The labelling page and the ``skhet`` command, which need the ``app`` extra."""
