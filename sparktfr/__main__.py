import sys

from sparktfr.cli.main import main

sys.exit(main())
