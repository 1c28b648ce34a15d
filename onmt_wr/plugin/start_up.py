"""Imported by onmt_wr.pth when an `onmt_*` command starts, before anything imports torch.

`exit_on_user_error`, which wraps every command, undoes both changes.
"""

import gc
import signal

from onmt_wr import time_budget  # noqa: F401 (the import records the start time)
from onmt_wr.errors import exit_immediately

if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, exit_immediately)

# Importing torch creates no garbage, but garbage collection takes a third of the import time.
gc.disable()
