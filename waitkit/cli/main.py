"""The `waitkit` command: choose a subcommand, run it, and turn its errors into an exit status."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from waitkit.cli.emit import note, settle_format
from waitkit.support import files
from waitkit.support.errors import WaitkitError
from waitkit.support.progress import OBJECTS_BETWEEN_COLLECTIONS, long_call
from waitkit.support.verdicts import UNUSABLE_INPUT

# Each is a module of this package with `configure(parser)` and `run(args) -> int`. Only the chosen one is imported.
COMMANDS = {
    "insert": "run the wait insertion pass and print the code",
    "explain": "say why each wait is there",
    "check": "prove that the waits are enough",
    "cycles": "model the cycles, and where they go",
    "advise": "say what to change, ranked by modelled saving",
    "compare": "compare policies over a program or a corpus",
    "diff": "compare two builds, or the tests that a patch changes",
    "reduce": "cut a kernel down to a lit test",
    "cfg": "draw a control-flow graph with its waits",
    "policies": "list presets, options and patches",
    "lab": "open the notebooks in JupyterLab",
}


def _with_features_attached(argv: Sequence[str]) -> list[str]:
    """argparse would take the `-xnack` of `--mattr -xnack` for an option."""
    words: list[str] = []
    for word in argv:
        if words and words[-1] in ("--mattr", "-mattr", "--after-mattr") and not word.startswith("--"):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="waitkit", description="Run, explain, check and cost AMDGPU wait counts.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    chosen = argv[0] if argv and argv[0] in COMMANDS else None
    for name in [chosen] if chosen else COMMANDS:
        command = commands.add_parser(name, help=COMMANDS[name], description=COMMANDS[name])
        if chosen:
            module = import_module(f"waitkit.cli.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    if chosen == "lab":
        args, passed_on = parser.parse_known_args(argv)
        return argparse.Namespace(**vars(args), passed_on=passed_on)
    return parser.parse_args(_with_features_attached(argv))


def _leave_to_the_system(args: argparse.Namespace) -> None:
    """Freeing a command's `args.result` object by object takes a tenth of its time, and the process is ending."""
    args.itself = args
    gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 fine, 1 a hazard, 2 unusable input or arguments, 3 no hazard found but not proved."""
    if argv is None:
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        # Ending by an exception stops the workers and tools, and removes temporary files.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        if argv is None and args.command != "lab":
            # OpenBLAS starts a spinning thread on every core when numpy loads, and nothing here multiplies matrices.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        settle_format(args)
        with files.recording_reads() as args.files_read:
            status: int = long_call(args.run)(args)
        if argv is None:
            _leave_to_the_system(args)
        return status
    except KeyboardInterrupt:
        return 130
    except WaitkitError as error:
        cause = str(error)
    except MemoryError:
        cause = "out of memory"  # said below, once the exception has let go of what filled it
    except OSError as error:
        cause = str(WaitkitError(error.strerror or str(error), error.filename))
    except Exception as error:
        # Python's own status for an exception is 1, which here would mean a hazard.
        sys.excepthook(type(error), error, error.__traceback__)
        cause = f"internal error: {type(error).__name__}: {error}"
    note(f"waitkit: error: {cause}")
    return UNUSABLE_INPUT
