"""Every feature, through Python and the command line, on a Triton matmul and on 80,000 instructions of libclc."""

import io
from functools import cache, partial

from matplotlib.figure import Figure

import waitkit as wk
from tests.benchmarks.inputs import MCPU, mca, run_pass, shared, tool
from tests.benchmarks.measure import WAITKIT, call, in_words, process, run, side_by_side
from tests.oracle import libclc
from tests.oracle.llc import TRIPLE
from waitkit.api.run import TABLES
from waitkit.formats.samples import bundled
from waitkit.insertion.policy.rule_file import read_rules

COLUMNS = ("Feature", "Python, small", "Python, large", "Command, small", "Command, large")

_POLICIES = ("llvm-22", "tight")
_BOTH = [word for policy in _POLICIES for word in ("--policy", policy)]
_MACRO = ".macro step\nglobal_load_dword v2, v[0:1], off\ns_waitcnt vmcnt(0)\nv_add_u32 v3, v2, v3\n.endm\n"
_RULE = 'import waitkit as wk\n\n@wk.rule(on="barrier")\ndef drain(site):\n    return {"vmcnt": 0}\n'
_OPENCL = "kernel void k{0}(global float *a, int n) {{ for (int i = 0; i < n; i++) a[i] += a[i + {0}]; }}\n"


def _row(name, paths, python=None, command=None):
    """`python` and `command` each make a trial from a path."""
    trials = [make and make(path) for make in (python, command) for path in paths]
    if python:
        trials[0]()  # a notebook pays for its imports once
    return name, *(in_words(side_by_side(each, runs=5, seconds=0.4)[0].wall) if each else "" for each in trials)


def _waitkit(name, *options):
    return lambda path: process(WAITKIT, name, path, "--mcpu", MCPU, *options)


def _on(prepare, job):
    return lambda path: call(job, lambda: [prepare(path)])


def _program(path):
    """A new one each time, since a program keeps its graphs and loops once they are worked out."""
    return wk.load(path, MCPU)


def _run(path):
    return wk.insert(_program(path))


def _comparison(path):
    return wk.compare(_program(path), _POLICIES)


def _mir(inputs):
    return inputs.kernel, inputs.library[0]


def _assembly(inputs):
    return inputs.kernel_listing, inputs.library[1]


def _object(path):
    output = path.with_suffix(".o")
    run([tool("llvm-mc-22"), f"-triple={TRIPLE}", f"-mcpu={MCPU}", "-filetype=obj", path, "-o", output])
    return output


def _bundle(path):
    output, targets = path.with_suffix(".hipfb"), f"--targets=host-x86_64-unknown-linux-gnu,hipv4-{TRIPLE}--{MCPU}"
    files = "--input=/dev/null", f"--input={path}", f"--output={output}"
    run([tool("clang-offload-bundler-22"), "--type=o", targets, *files])
    return output


def _load(name, paths):
    """No command only loads, so that column has `waitkit check`."""
    return _row(f"Load {name}", paths, lambda path: call(partial(wk.load, path, MCPU)), _waitkit("check"))


def loading(inputs):
    yield _load("MIR", _mir(inputs))
    yield _load("assembly", listings := _assembly(inputs))
    yield _load("a code object", objects := list(map(_object, listings)))
    yield _load("a bundle", list(map(_bundle, objects)))
    macros = [inputs.write(f"macro{n}.s", f"{_MACRO}.rept {n}\nstep\n.endr\ns_endpgm\n") for n in (400, 27_000)]
    yield _load("macro assembly (1,200 and 81,000 instructions)", macros)
    parts = [inputs.write(f"part{stride}.ll", libclc.part(stride)) for stride in (2000, libclc.SLICE_STRIDE)]
    yield _load("IR (every 2,000th function, and libclc)", parts)
    if tool("clang-22"):
        large = inputs.write("large.cl", "".join(map(_OPENCL.format, range(100))))
        yield _load("OpenCL (1 and 100 kernels)", [bundled("data") + "/sources/sgemm_lds.cl", large])


def traces(inputs):
    paths = sorted(shared(f"traces/{MCPU}").glob("*.json"), key=lambda path: path.stat().st_size)
    yield _load("a trace (40 and 240 kB)", [paths[0], paths[-1]])


def passing(inputs):
    paths = _mir(inputs)
    yield _row("Insert", paths, _on(_program, lambda program: wk.insert(program).text), _waitkit("insert"))
    yield _row("`llc -run-pass`", paths, command=lambda path: process(*run_pass(path)))
    for table in TABLES:
        python = _on(_run, lambda result, table=table: getattr(result, table))
        yield _row(f"Table `{table}`", paths, python, _waitkit("insert", "--table", table, "--format", "csv"))
    lines = {path: int(_run(path).waits.input_line.iloc[-1]) for path in paths}
    yield _row(
        "Explain a line",
        paths,
        lambda path: _on(_run, lambda result: str(result.explain(lines[path])))(path),
        lambda path: _waitkit("explain", "--line", lines[path])(path),
    )
    yield _row("Explain every wait", paths, command=_waitkit("explain"))


def judging(inputs):
    paths = _assembly(inputs)
    yield _row("Check", paths, _on(_program, lambda program: wk.check(program).findings), _waitkit("check"))
    yield _row("Cycles", paths, _on(_program, lambda program: wk.cycles(program).functions), _waitkit("cycles"))
    yield _row("`llvm-mca`", paths, command=lambda path: call(partial(run, mca(MCPU, path), statuses=None)))


def mending(inputs):
    paths = _assembly(inputs)
    python = _on(_program, lambda program: wk.insert(program, rederive=True).text)
    yield _row("Derive the waits and padding of assembly", paths, python, _waitkit("insert", "--rederive"))
    yield _row("Advise", paths, _on(_program, lambda program: wk.advise(program).advice), _waitkit("advise"))
    python = _on(_program, lambda program: wk.cycles(program).sources)
    yield _row("Stalls by source line", paths, python, _waitkit("cycles", "--table", "sources"))
    python = _on(_program, lambda program: wk.cycles(program, memory="l2").functions)
    yield _row("Cycles with `memory=`", paths, python, _waitkit("cycles", "--memory", "l2"))


def gating(inputs):
    paths = _assembly(inputs)
    known = {path: path.with_suffix(".baseline") for path in paths}
    yield _row(
        "Write a baseline",
        paths,
        lambda path: _on(_program, partial(wk.check, write_baseline=known[path]))(path),
        lambda path: _waitkit("check", "--write-baseline", known[path])(path),
    )
    yield _row(
        "Check against it",
        paths,
        lambda path: _on(_program, lambda program: wk.check(program, baseline=known[path]).findings)(path),
        lambda path: _waitkit("check", "--baseline", known[path])(path),
    )
    yield _row("SARIF", paths, command=_waitkit("check", "--format", "sarif"))


def proposing(inputs):
    paths, rules = _mir(inputs), inputs.write("rules.py", _RULE)
    python = _on(_program, lambda program: wk.insert(program, wk.policy(rules=read_rules(str(rules)))).text)
    yield _row("Insert with a rule from a file", paths, python, _waitkit("insert", "--rules", rules))
    policies = "llvm-22", "llvm-22,force_zero_loads=true"
    options = [word for policy in policies for word in ("--policy", policy)]
    python = _on(_program, lambda program: wk.reduce(program, policies).text)
    yield _row("Reduce to a lit test", paths, python, _waitkit("reduce", *options))


def studying(inputs):
    paths, report = _mir(inputs), inputs.folder / "report.html"
    compare = _on(_program, lambda program: wk.compare(program, _POLICIES).summary)
    yield _row("Compare two policies", paths, compare, _waitkit("compare", *_BOTH))
    diff = _on(_program, lambda program: wk.diff(program, policy=_POLICIES).changes)
    yield _row("Diff", paths, diff, _waitkit("diff", *_BOTH))
    python = _on(_comparison, lambda result: result.report(report))
    yield _row("Report of the comparison", paths, python, _waitkit("compare", *_BOTH, "-o", report))


def _as_png(name, *subject):
    ax = getattr(wk.plot, name)(*subject, ax=Figure(figsize=(9, 3.6), layout="constrained").subplots())
    ax.figure.savefig(io.BytesIO(), format="png")


def drawing(inputs):
    paths, comparison = _mir(inputs), cache(_comparison)
    yield _row("CFG", paths, _on(_run, lambda result: wk.plot.cfg(result).svg), _waitkit("cfg", "--format", "svg"))
    yield _row("Listing", paths, _on(_run, lambda result: wk.plot.listing(result).html))
    for name in ("density", "in_flight", "stalls", "timeline", "sweep", "corpus_density"):
        yield _row(f"Plot `{name}`", paths, _on(_run, partial(_as_png, name)))
    yield _row("Plot `lds`", [paths[0], None], lambda path: path and _on(_run, partial(_as_png, "lds"))(path))
    for name in ("policies", "before_after"):
        yield _row(f"Plot `{name}`", paths, _on(comparison, partial(_as_png, name)))
    yield _row("Plot `validation`", [paths[0], None], lambda path: path and call(partial(_as_png, "validation")))


JOBS = (loading, traces, passing, judging, mending, gating, proposing, studying, drawing)
