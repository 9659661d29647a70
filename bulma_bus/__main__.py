import sys

from bulma_bus.cli import main

sys.exit(main())
