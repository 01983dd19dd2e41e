"""``python -m skhet.app`` is the ``skhet`` command."""

from skhet.app._command import main

if __name__ == "__main__":
    raise SystemExit(main())
