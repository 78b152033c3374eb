"""Check a policy's output on random functions: `python -m tests.campaigns.safe_output [FUNCTIONS [POLICY]]`."""

import sys
from collections import defaultdict

from tqdm import trange

from tests.checking.outputs import FUNCTIONS, errors_after, is_of_the_input, module_for, smallest_case


def main(functions="20000", preset="safe"):
    kinds = defaultdict(list)
    unsafe = given = 0
    for seed in trange(int(functions) // FUNCTIONS, delay=2, disable=None):
        module = module_for(seed)
        errors, _ = errors_after(preset, module)
        given += len({error.function for error in errors if is_of_the_input(error)})
        errors = [error for error in errors if not is_of_the_input(error)]
        unsafe += len({error.function for error in errors})
        for error in errors:
            kinds[error.rule, error.counter].append((module, error))
    for (rule, counter), cases in kinds.items():
        print(f"\n{len(cases)} errors of {rule} on {counter}, such as\n{smallest_case(preset, *cases[0])}")
    print(f"{preset}: {unsafe} of {functions} functions have an error of the policy's, and {given} one of their own")
    return bool(unsafe)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
