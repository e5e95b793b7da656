"""The command line: arguments in, text and files out.

Each command is the function `command` in the module of its name. One that has a parameter annotated
`ReadOptions` gets the flags that describe a file in its place.
"""

import gc
import logging
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

import stagewise

COMMANDS = (
    "fit",
    "predict",
    "evaluate",
    "drift",
    "report",
    "export",
    "rating",
    "smooth",
    "density",
    "denoise",
    "compile",
)
_BAD_INPUT = (ValueError, TypeError, OSError, ImportError, MemoryError, NotImplementedError)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"stagewise {stagewise.__version__}")
        raise typer.Exit


def _top_level(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Boosting that regularizes and stops itself."""


def build_app(names: Sequence[str] = COMMANDS) -> typer.Typer:
    """The Typer app with these commands."""
    from stagewise.cli.flags import with_read_flags

    app = typer.Typer(
        callback=_top_level,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in names:
        app.command(name)(with_read_flags(import_module(f"stagewise.cli.commands.{name}").command))
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status. Bad input ends in one message."""
    from stagewise.cli.terminal import Notes, tell

    logger = logging.getLogger("stagewise")
    notes = Notes()
    logger.addHandler(notes)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: logger.warning("%s", message)
            warnings.simplefilter("ignore", stagewise.DataWarning)  # a file is judged whole, as it is read
            # Importing only the command that is called keeps the start quick.
            build_app([name for name in arguments[:1] if name in COMMANDS] or COMMANDS)(
                args=arguments, prog_name="stagewise"
            )
    except SystemExit as stop:
        return int(stop.code or 0)
    except _BAD_INPUT as error:
        message = str(error) or type(error).__name__
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        tell(f"Error: {message}")
        return 1
    finally:
        logger.removeHandler(notes)
    return 0


def main() -> None:
    """The `stagewise` program."""
    gc.set_threshold(1_000_000)  # collecting among the libraries' objects takes a fifth of a small fit
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    if status == 130:
        print("Interrupted.", file=sys.stderr)
    gc.freeze()
    sys.exit(status)
