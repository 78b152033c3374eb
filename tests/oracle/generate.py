"""Seeded random MIR: real instruction lines in random control flow. It needs no LLVM.

    module = random_module(seed, functions=20, sound=True)
    program = read_mir(module.text, "random.mir", None, None)

Every line is valid on the module's processor, which the functions' attributes name, as they do the wave size, expert
mode and precise memory. With `sound=True` the code also makes sense on hardware: memory operands tell the truth, inline
assembly touches no memory, kernels end and functions return, and every loop has a way out.
"""

from random import Random
from typing import NamedTuple

from tests.oracle import pool
from tests.oracle.lines import DECLARATIONS, IR_BODY, PARAMETERS, Lines
from tests.oracle.llc import TRIPLE

_BRANCHES = (
    "S_CBRANCH_SCC1 %bb.{}, implicit $scc",
    "S_CBRANCH_EXECZ %bb.{}, implicit $exec",
    "S_CBRANCH_VCCZ %bb.{}, implicit $vcc",
    "S_CBRANCH_VCCNZ %bb.{}, implicit $vcc",
)
_KERNEL_EXITS = ("S_ENDPGM 0",)
_FUNCTION_EXITS = (
    "S_SETPC_B64_return undef $sgpr30_sgpr31, implicit <v1.0>",
    "SI_RETURN implicit <v1.0>",
    "SI_TCRETURN $sgpr4_sgpr5, @callee, 0, csr_amdgpu, implicit <v1.0>",
)
_ANY_EXIT = (*_KERNEL_EXITS, *_FUNCTION_EXITS, "SI_RETURN_TO_EPILOG <v1.0>", "S_ENDPGM_SAVED")

_WITH_TGSPLIT = ("gfx90a", "gfx942", "gfx950")


class Function(NamedTuple):
    name: str
    definition: str  # its part of the IR module
    header: str  # its YAML keys, up to the body
    body: tuple[str, ...]


class Module(NamedTuple):
    mcpu: str
    functions: tuple[Function, ...]

    @property
    def text(self):
        definitions = "".join(function.definition for function in self.functions)
        documents = (
            "---\n" + f.header + "body: |\n" + "".join(f"{line}\n" for line in f.body) + "...\n" for f in self.functions
        )
        return f'--- |\n  target triple = "{TRIPLE}"\n{definitions}{DECLARATIONS}...\n' + "".join(documents)


def _exit(lines, is_entry):
    exits = _ANY_EXIT if lines.wild(0.2) else _KERNEL_EXITS if is_entry else _FUNCTION_EXITS
    return lines.fill(lines.random.choice(exits))


def _conditional_branch(lines, destination):
    branch = lines.random.choice(_BRANCHES).format(destination)
    return lines.fill(branch.replace("implicit", "implicit undef") if lines.wild(0.1) else branch)


def _ending(lines, block, blocks, is_entry):
    """A block's terminators and its successors."""
    random = lines.random
    anywhere = range(0 if lines.wild(0.03) else 1, blocks)
    onward = anywhere if lines.wild(0.15) else range(block + 1, blocks)
    shapes = ("fall", "fall", "test", "test", "test", "test jump", "jump", "exit") if block < blocks - 1 else ("jump",)
    shape = random.choice(shapes) if onward else "exit"
    if shape == "exit":
        return [_exit(lines, is_entry)], []
    terminators, successors = [], [random.choice(onward) if "jump" in shape else block + 1]
    if "test" in shape:
        earlier = range(max(anywhere.start, block - 2), block + 1)
        successors.insert(0, random.choice(earlier if earlier and lines.chance(0.4) else anywhere))
        terminators.append(_conditional_branch(lines, successors[0]))
    if "jump" in shape:
        terminators.append(lines.fill(f"S_BRANCH %bb.{successors[-1]}"))
    return terminators, list(dict.fromkeys(successors))


def _body(lines, is_entry, scale):
    random = lines.random
    blocks, length = scale * random.choice((1, 2, 3, 4, 5, 6, 8, 12)), random.choice((2, 4, 6, 10, 20))
    for block in range(blocks):
        terminators, successors = _ending(lines, block, blocks, is_entry)
        yield f"  bb.{block}:"
        if successors and lines.chance(0.5):
            yield "    successors: " + ", ".join(f"%bb.{n}" for n in random.sample(successors, len(successors)))
        instructions = [line for _ in range(random.randint(0, length)) for line in lines.draw()]
        yield from (f"    {line}" for line in instructions + terminators)


def _features(lines):
    features = [f"+wavefrontsize{lines.dialect.wave_size}"] * (lines.target.generation >= 10)
    if lines.precise_memory:
        features.append("+precise-memory")
    if lines.dialect.mcpu in _WITH_TGSPLIT and lines.wild(0.1) and lines.dialect.version < 24:
        features.append("+tgsplit")
    if lines.wild(0.05):
        features.append(lines.random.choice(("+auto-waitcnt-before-barrier", "-back-off-barrier", "+back-off-barrier")))
    return ",".join(features)


def _attributes(lines):
    attributes = [f'"target-cpu"="{lines.dialect.mcpu}"', f'"target-features"="{_features(lines)}"']
    chances = {
        "noinline optnone": 0.06,
        '"amdgpu-no-flat-scratch-init"': 0.3,
        '"amdgpu-expand-waitcnt-profiling"': 0.06,
    }
    if lines.target.has("expert-mode"):
        chances['"amdgpu-expert-scheduling-mode"="true"'] = 0.4
        chances['"amdgpu-dynamic-vgpr-block-size"="16"'] = 0.06
    if lines.dialect.version >= 24 and lines.dialect.mcpu in _WITH_TGSPLIT and not lines.sound:
        chances['"amdgpu-tg-split"'] = 0.05
    return " ".join(attributes + [attribute for attribute, chance in chances.items() if lines.chance(chance)])


def random_function(random, name, dialect, *, sound=False, scale=1):
    lines = Lines(random, dialect, sound)
    is_entry = lines.chance(0.7)
    convention = "amdgpu_kernel " if is_entry != lines.wild(0.05) else ""
    definition = f"  define {convention}void @{name}({PARAMETERS}) {_attributes(lines)} {{\n{IR_BODY}  }}\n"
    body = tuple(_body(lines, is_entry, scale))
    has_calls = any("SI_CALL" in line for line in body) != lines.wild(0.1)
    header = f"name: {name}\n" + "frameInfo:\n  hasCalls: true\n" * has_calls
    return Function(name, definition, header + "machineFunctionInfo:\n  isEntryFunction: true\n" * is_entry, body)


def random_module(seed, functions=20, mcpu=None, *, sound=False, version=22, scale=1):
    """Functions in the MIR of LLVM `version` (22 or 24), with `scale` times the usual number of blocks.

    Consecutive seeds take the twelve processors in turn.
    """
    random = Random(seed)
    mcpu = mcpu or pool.PROCESSORS[seed % len(pool.PROCESSORS)]
    dialects = [pool.Dialect(version, mcpu, random.choice(pool.wave_sizes(mcpu))) for _ in range(functions)]
    drawn = (random_function(random, f"f{n}", dialect, sound=sound, scale=scale) for n, dialect in enumerate(dialects))
    return Module(mcpu, tuple(drawn))
