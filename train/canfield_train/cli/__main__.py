"""`python -m canfield_train.cli`, the same as `canfield`."""

import sys

from canfield_train.cli import main

sys.exit(main())
