"""What has to be tidied away when the process ends. Our commands leave by `os._exit`, so they close this themselves."""

import atexit
from contextlib import ExitStack

AT_EXIT = ExitStack()
atexit.register(AT_EXIT.close)
