"""`diff` on a folder of assembly: against itself, against a renamed copy, and with waits edited in known places."""

import sys
from pathlib import Path
from random import Random

import waitkit as wk
from tests.studies.edits import edited, found, renamed


def main(folder, every="1"):
    paths = sorted(Path(folder).glob("*.s"))[:: int(every)]
    edits = wrong = 0
    for path in paths:
        text = path.read_text()
        new_text, expected = edited(text, Random(path.name))
        edits += len(expected)
        program = wk.loads(text)
        for name, other, wanted in (
            ("itself", text, set()),
            ("renamed", renamed(text), set()),
            ("edited", new_text, expected),
        ):
            if (got := found(wk.diff(program, wk.loads(other)))) != wanted:
                wrong += 1
                print(path.name, name, "missed", wanted - got, "invented", got - wanted)
    print(f"{len(paths)} files, {edits} edits, {wrong} diffs wrong")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
