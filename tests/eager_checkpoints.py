"""The command line, with a checkpoint after every step."""

import signal

from fewleaf.cli import main
from fewleaf.training import trainer

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
trainer.CHECKPOINT_SECONDS = 0
raise SystemExit(main())
