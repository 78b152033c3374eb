"""Rules from a Python file. Only `--rules` reads one, since that runs it; a policy file never holds code."""

import traceback
from inspect import isfunction

from waitkit.insertion.policy.user_rule import UserRule
from waitkit.support import files
from waitkit.support.errors import WaitkitError

# No module has this name, so the functions travel to workers by value.
_MODULE = "<rules>"


def read_rules(path: str) -> list[UserRule]:
    """Run a file, and return its `@wk.rule` rules in order or, if it has none, its public functions of one argument."""
    source = files.read_bytes(path)
    if b"\0" in source:
        raise WaitkitError("not valid Python: it has NUL bytes, as UTF-16 text does; save it as UTF-8", path)
    names: dict[str, object] = {"__name__": _MODULE, "__file__": path}
    try:
        exec(compile(source, path, "exec"), names)
    except SyntaxError as error:
        raise WaitkitError(f"not valid Python: {error.msg}", path, error.lineno) from None
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        cause = error.cause if isinstance(error, WaitkitError) else f"{type(error).__name__}: {error}"
        raise WaitkitError(cause, path, lines[-1] if lines else None) from None
    rules = [value for value in names.values() if isinstance(value, UserRule)] or [
        UserRule(value)
        for name, value in names.items()
        if isfunction(value) and value.__module__ == _MODULE and name[0] != "_" and value.__code__.co_argcount == 1
    ]
    if not rules:
        raise WaitkitError("this file defines no rule; mark each with @wk.rule", path)
    return list(dict.fromkeys(rules))
