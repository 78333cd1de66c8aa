"""The command line, with a checkpoint after every step."""

from fewleaf.cli import main
from fewleaf.training import trainer

trainer.CHECKPOINT_SECONDS = 0
raise SystemExit(main())
