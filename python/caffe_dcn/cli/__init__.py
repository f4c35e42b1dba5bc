"""The caffe-dcn command."""

import io
import signal
import sys
from collections.abc import Sequence

from caffe_dcn.cli.arguments import parser
from caffe_dcn.cli.commands import INTERRUPTED
from caffe_dcn.runtime.errors import DcnError


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # names may hold more than the locale can show
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parser().parse_args(argv)
    # As an exception, it lets a command take its unfinished files away.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        arguments.action(arguments)
    except (DcnError, OSError) as error:
        sys.exit(f"caffe-dcn: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        signal.signal(signal.SIGTERM, previous)
