"""Open a local page for labelling, teaching and reviewing."""

import logging
import secrets
import socket
import webbrowser
from argparse import ArgumentParser
from pathlib import Path

from fewleaf.cli.options import add_shared
from fewleaf.errors import FewleafError
from fewleaf.outputs import CLASSIFIER, check_outputs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="?", type=Path, default=Path("classifier.fewleaf"), metavar="CLASSIFIER",
        help="opened if it exists, and saved after every change (default classifier.fewleaf)",
    )  # fmt: skip
    parser.add_argument("--model", help="the model of a new classifier (default builtin)")
    parser.add_argument("--port", type=int, help="default 8765; 0 takes any free one")
    parser.add_argument("--lan", action="store_true", help="listen on the local network too, behind a token")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    add_shared(parser, "--device", "--import")


def run(
    path: Path,
    model: str | None = None,
    port: int = 8765,
    lan: bool = False,
    no_browser: bool = False,
    device: str | None = None,
) -> None:
    check_outputs({"path": (path, CLASSIFIER)}, (), overwrite=True)  # a file that is no classifier is refused below
    try:
        import waitress

        from fewleaf.web.app import MAX_UPLOAD, create_app
    except ImportError:
        raise FewleafError('The page needs an extra. In the checkout, run: pip install ".[web]"') from None
    from fewleaf.web.workspace import Workspace

    with Workspace(path, model, device) as workspace:
        token = secrets.token_urlsafe(16) if lan else None
        try:
            listener = socket.create_server(("" if lan else "127.0.0.1", port))
        except (OSError, OverflowError) as error:
            raise FewleafError(f"Port {port} can't be used ({error}). Choose another --port.") from None
        rest = f":{listener.getsockname()[1]}/" + (f"?token={token}" if token else "")
        print(f"Open http://127.0.0.1{rest}  (saving to {path}; Ctrl-C stops)", flush=True)
        if lan:
            print(f"On a phone: http://{socket.gethostname()}.local{rest} (or this computer's IP address)", flush=True)
        if not no_browser:
            webbrowser.open(f"http://127.0.0.1{rest}")
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a screen of thumbnails is always a queue
        app = create_app(workspace, token)
        waitress.serve(app, sockets=[listener], threads=8, max_request_body_size=2 * MAX_UPLOAD, _quiet=True)
