"""The labelling page and the ``skhet`` command, which need the ``app`` extra."""

INSTALL_HINT = 'In the folder of skhet\'s source, run: pip install ".[app]"'
