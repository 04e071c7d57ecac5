"""`python -m dppfit`."""

import sys

from dppfit._cli import main

if __name__ == "__main__":
    sys.exit(main())
