#!python
"""Installed under each tool's name. Starts the tool of that name, which is in the package."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

package = find_spec("shoal")
if package is None or package.origin is None:
    sys.exit(f"{sys.argv[0]}: expected the package 'shoal' in {sys.prefix}, but it is not there")
tool = Path(package.origin).with_name("_tools") / Path(__file__).resolve().name
# Python ignores these, and the tool would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.execv(tool, [tool.name, *sys.argv[1:]])
