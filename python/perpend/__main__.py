"""Runs the command line, as ``python -m perpend``."""

import sys

from perpend._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
