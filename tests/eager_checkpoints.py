"""The command line, with a checkpoint after every step."""

from fewleaf.cli import main
from fewleaf.training import loop

loop.CHECKPOINT_SECONDS = 0
raise SystemExit(main())
