"""Servers on loopback, for the page's tests."""

import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from werkzeug.serving import make_server

from fewleaf.diagnosis.taught import TaughtClassifier
from fewleaf.web.app import create_app
from fewleaf.web.workspace import Workspace

PATH = Path("classifier.fewleaf")


@contextmanager
def serve_command(*options, stop=signal.SIGINT):
    """The real command. Gives the address that it prints."""
    command = [sys.executable, "-m", "fewleaf", "serve", "--no-browser", *map(str, options)]
    # A shell starts a background job deaf to Ctrl-C, and its children inherit that.
    hear = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=hear) as server:
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.send_signal(stop)
    assert server.returncode == (0 if stop == signal.SIGINT else -stop)


@contextmanager
def serve_here(model=None):
    """The same page from a thread, which starts much sooner."""
    with Workspace(PATH.absolute(), model) as workspace:
        server = make_server("127.0.0.1", 0, create_app(workspace), threaded=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.port}/"
        finally:
            server.shutdown()


def saved_counts():
    labels = [example.label for example in TaughtClassifier.load(PATH).examples]
    return {label: labels.count(label) for label in labels}
