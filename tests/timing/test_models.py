import pytest

import waitkit as wk
from waitkit.formats.inputs import loads
from waitkit.isa.processors import PROCESSORS
from waitkit.program.model import Resources
from waitkit.support.errors import WaitkitError
from waitkit.timing.estimate import estimate
from waitkit.timing.machine import machine

HEAD = "version: 1\nbase: gfx942\nfigures:\n"


def test_every_processor_has_a_model_and_only_two_are_calibrated():
    labels = {mcpu: wk.cycles(loads("s_endpgm\n", mcpu)).rows("functions")[0]["model"] for mcpu in PROCESSORS}
    assert {mcpu for mcpu, label in labels.items() if "uncalibrated" not in label} == {"gfx942", "gfx950"}
    assert not [mcpu for mcpu in PROCESSORS for _, source in machine(mcpu).origins if source == "set by hand"]


def test_a_model_survives_being_saved_as_people_save_it(tmp_path):
    text = machine("gfx950").to_yaml()
    path = tmp_path / "mön model.yaml"
    path.write_bytes(("\ufeff\n# µs\n" + text.replace("\n", "  \r\n").rstrip()).encode())
    assert machine(path) == machine("gfx950")


def test_a_short_model_changes_its_base_and_is_uncalibrated(tmp_path):
    (tmp_path / "slow.yaml").write_text(HEAD + "  load_latency: 2e3\n")
    model = machine(tmp_path / "slow.yaml")
    assert model.figures == machine("gfx942").figures._replace(load_latency=2000, tile_latency=2000)
    assert model.label("gfx942") == "slow (uncalibrated)"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEAD + "  load_latency: -5\n", ":4: load_latency must be a number from"),
        (HEAD + "  load_latency: {value: .nan}\n", ":4: load_latency must be a number"),
        (HEAD + "  load_latancy: 5\n", ":4: unknown figure 'load_latancy'; did you mean 'load_latency'"),
        (HEAD + "  issue: 5\n  issue: 6\n", ":5: issue is given twice"),
        (HEAD + "  issue: {value: 5, kind: hoped}\n", ":4: unknown kind 'hoped'"),
        (HEAD + "  simds: 2.5\n", ":4: simds must be a whole number"),
        (HEAD + "  issue: !!python/object/apply:os.getcwd []\n", ":4: expected a single value"),
        (HEAD + "  issue: [", "not valid YAML"),
        ("version: 1\nbase: gfx942\nspeed: 3\n", ":3: unknown key 'speed'"),
        ("version: 4\nbase: gfx942\n", ":1: format version 4"),
        ("base: gfx942\n", "needs `version: 3`"),
        ("version: 1\nfigures: {issue: 4}\n", "missing simds"),
        ("", "not a machine model"),
        ("#" * 100_000, "holds at most 64 KiB"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_bad_model_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(WaitkitError, match=f"bad.yaml.*{cause}"):
        machine(tmp_path / "bad.yaml")


@pytest.mark.parametrize(
    ("mcpu", "resources", "waves", "limit"),
    [
        ("gfx942", Resources(256, 0, 64), 8, "hardware"),
        ("gfx942", Resources(256, 0, 129), 3, "registers"),
        ("gfx942", Resources(512, 0, 129), 2, "workgroup"),
        ("gfx942", Resources(256, 20_000, 32), 3, "LDS"),
        ("gfx950", Resources(256, 20_000, 32), 8, "hardware"),
        ("gfx900", Resources(64, 0, 65), 3, "registers"),
        ("gfx1100", Resources(128, 0, 256), 5, "registers"),
        ("gfx1102", Resources(128, 0, 256), 4, "registers"),
    ],
)
def test_occupancy_follows_from_registers_and_lds(mcpu, resources, waves, limit):
    program = loads("s_endpgm\n", mcpu)
    (result,) = estimate(program.replace(functions=[program.functions[0].replace(resources=resources)]))
    assert result.occupancy[:2] == (waves, limit)


@pytest.mark.parametrize(
    ("key", "size"), [("max_flat_workgroup_size: 1024", 256), ("reqd_workgroup_size: [1024, 1, 1]", 1024)]
)
def test_only_a_required_size_of_1024_is_taken_as_meant(key, size):
    text = f"k:\ns_endpgm\n.amdgpu_metadata\namdhsa.kernels:\n  - .name: k\n    .{key}\n.end_amdgpu_metadata\n"
    (result,) = estimate(loads(text, "gfx942"))
    assert result.occupancy.workgroup_size == size
