"""Traces in the forms in which rocprofv3 writes them, and in which people pass them on."""

import csv
import json
import random
import shutil
from pathlib import Path

import pytest
from pytest import approx

import waitkit as wk
from tests.campaigns import validation as campaign
from tests.conftest import DATA
from waitkit.cli.main import main
from waitkit.formats.traces.run_folders import capture_of
from waitkit.isa import registers
from waitkit.support.errors import WaitkitError

FAULTS = DATA / "faults"
DISPATCH = "ui_output_agent_7_dispatch_3"
AGENTS = '"Node_Id","Agent_Type","Name"\n0,"CPU","AMD EPYC"\n1,"GPU","gfx950"\n2,"GPU","gfx950"\n'
AMDGPU_ELF_HEADER = (b"\x7fELF\2\1\1".ljust(18, b"\0") + b"\xe0").ljust(64, b"\0")


def cycles(text, **assumptions):
    return wk.cycles(wk.loads(text, "gfx942"), **assumptions)


def by_address(result):
    return result.instructions[["address", "text", "executions", "cycles", "measured_cycles"]].values.tolist()


def with_header(rows, header):
    """The same kernel behind 256 bytes that no wave runs."""
    label, *code = rows
    padding = [("s_nop 0", address) for address in range(header[-1][1] + 4, 256, 4)]
    skipped = [(text, label[1] - 256 + offset, 0, 0, 0, 0) for text, offset in header + padding]
    return [(label[0], label[1] - 256, 0, 0, 0, 0), *skipped, *code]


@pytest.mark.parametrize(
    "header",
    [
        [("s_load_dwordx2 s[2:3], s[0:1], 0x0", 0), ("s_waitcnt lgkmcnt(0)", 8), ("s_branch 60", 12)],
        [("s_mov_b32 s4, 0", 0), ("s_branch 63", 4)],
        [("s_trap 2", 0)],
    ],
    ids=["LLVM 20", "written by hand", "LLVM 19"],
)
def test_waves_may_start_past_a_preload_header(trace_rows, as_json, header):
    plain, preloaded = cycles(as_json(trace_rows)), cycles(as_json(with_header(trace_rows, header)))
    assert [row for row in by_address(preloaded) if row[2]] == by_address(plain)
    assert preloaded.functions["cycles"].item() == plain.functions["cycles"].item()


def test_rows_in_the_order_of_first_execution_are_put_in_order():
    errors = wk.check(FAULTS / "first_run_order.json", mcpu="gfx942").findings.query("severity == 'error'")
    assert errors[["line", "producer_line"]].values.tolist() == [[6, 1]]


def test_code_that_is_not_listed_is_a_gap():
    program = wk.load(FAULTS / "unexecuted.json", "gfx942")
    assert [(gap.line, gap.kind) for gap in program.gaps] == [(2, "unlisted-code")]
    result = wk.cycles(program)
    assert list(result.instructions["line"]) == [1, 2, 3]
    assert "does not list" in result.notes[-1]
    assert result.verdict == wk.cycles(program, policy="safe").verdict == "not proved"
    assert "in place of code that the trace does not list" in wk.insert(program).text


def test_a_trace_of_executed_rows_is_never_safe(trace_rows, as_json):
    assert cycles(as_json(trace_rows)).verdict == "safe"
    assert cycles(as_json(trace_rows[1:])).verdict == "not proved"


def test_a_subroutine_may_lie_before_a_kernel_with_no_symbol(as_json):
    code = [("s_nop 0", 64), ("s_call_b64 s[4:5], 65518", 68), ("s_setpc_b64 s[4:5]", 0), ("s_endpgm", 72)]
    result = cycles(as_json([(text, address, 4, 16, 0, 0) for text, address in code]))
    assert list(result.instructions["address"])[:3] == [64, 68, 72]


def test_each_code_object_with_no_symbol_is_a_function(trace_rows, as_json):
    document = json.loads(as_json(trace_rows))
    document["code"] += [[*row[:4], 3, *row[5:]] for row in document["code"][1:]]
    assert list(cycles(json.dumps(document)).functions["function"]) == ["copy", "code_object_3"]


@pytest.mark.parametrize("seed", range(5))
def test_a_sorted_csv_gives_what_the_clean_one_does(trace_rows, as_csv, seed):
    shuffled = random.Random(seed).sample(trace_rows, len(trace_rows))
    clean, result = cycles(as_csv(trace_rows)), cycles(as_csv(shuffled))
    assert by_address(result) == by_address(clean)
    assert result.verdict == "safe"
    (wait,) = result.rows("waits")
    lines = [shuffled[wait[key] - 2][0].split()[0] for key in ("producer_line", "line", "consumer_line")]
    assert lines == ["global_load_dword", "s_waitcnt", "v_add_u32_e32"]
    assert "global_load_dword" in result._repr_html_()


@pytest.mark.parametrize("lost", range(11))
def test_a_csv_that_lost_any_row_is_refused_or_named(trace_rows, as_csv, lost):
    del trace_rows[lost]
    try:
        said = " ".join(cycles(as_csv(trace_rows)).notes)
    except WaitkitError as error:
        said = str(error)
    assert any(words in said for words in ("filtered", "not modelled:"))


def test_a_register_of_another_bank_may_be_named_in_a_comment(as_json):
    code = [("s_set_vgpr_msb 64", 0), ("v_mov_b32_e32 v56 /*v312*/, s2", 4), ("s_endpgm", 8)]
    program = wk.loads(as_json([(*row, 1, 4, 0, 0) for row in code]), "gfx1250")
    assert registers.name(program.functions[0].blocks[0].instructions[1].writes) == "v312"


def test_two_dispatches_in_one_file_are_refused(trace_rows, as_csv):
    with pytest.raises(WaitkitError, match=":14: this row has the address of line 3"):
        cycles(as_csv(trace_rows * 2))


def test_eight_columns_lack_only_the_idle_times(trace_rows, as_json):
    code = [row[:8] for row in json.loads(as_json(trace_rows))["code"]]
    row = cycles(json.dumps({"code": code, "version": "3.0.0"})).rows("functions")[0]
    assert row["cycles"] == cycles(as_json(trace_rows)).functions["cycles"].item()
    assert (row["measured_cycles"], row["measured_wait_cycles"], row["caveat"]) == (7213, 7000, "no idle times")


@pytest.mark.parametrize(
    "text",
    [
        '{"code": [["k:", 100, 0, null, 0, 6, 0, 0], ["s_endpgm", 9, 0, null, 1, 7, 4, 16]], "top_n": []}',
        "Addr,Instruction,Hitcount,Cycles,C++ Reference\n0x1000,s_endpgm,4,16,\n",
    ],
)
def test_rocprofv2_is_refused_by_name(text):
    with pytest.raises(WaitkitError, match="from rocprofv2"):
        cycles(text)


def test_a_full_buffer_is_noted(trace_rows, as_json):
    assert "only 2 of 8 traced waves ended" in wk.cycles(FAULTS / "half_ended.json", "gfx942").notes[0]
    none_ended = trace_rows[:8] + [(*row[:2], 0, 0, 0, 0) for row in trace_rows[8:]]
    assert "only 0 of 4 traced waves ended" in cycles(as_json(none_ended)).notes[0]
    assert cycles(as_json(trace_rows)).functions["caveat"].item() == ""


def test_tables_sort_by_the_measured_stall(as_json, trace_rows):
    code = [
        ("; k", 0, 0, 0, 0, 0),
        ("global_load_dword v2, v[0:1], off", 0, 4, 16, 0, 0),
        ("s_waitcnt vmcnt(0)", 8, 4, 400, 400, 0),
        ("s_waitcnt lgkmcnt(0)", 12, 4, 8000, 8000, 0),
        ("s_endpgm", 16, 4, 16, 0, 0),
    ]
    result = cycles(as_json(code))
    assert list(result.waits["line"]) == list(result.savings["line"]) == [4, 3]
    both = wk.cycles([result.program, wk.loads(as_json(trace_rows), "gfx942")], executor=1)
    assert list(both.waits["measured_stall_cycles"]) == [7000, 2000, 100]


@pytest.fixture
def folder(tmp_path, trace_rows, as_json, as_csv):
    """Two compute units with one SIMD each. On the first the waves overlap, and on the second they do not."""
    first = {"0": {"0": ["a.json", 0, 100]}, "1": {"0": ["b.json", 0, 100]}}
    second = {"0": {"0": ["c.json", 0, 100], "1": ["d.json", 100, 200]}}
    contents = {
        "host/9_agent_info.csv": AGENTS,
        f"stats_{DISPATCH}.csv": as_csv(trace_rows),
        f"{DISPATCH}/code.json": as_json(trace_rows),
        f"{DISPATCH}/filenames.json": json.dumps({"wave_filenames": {"0": {"0": first}, "1": {"0": second}}}),
        f"{DISPATCH}/source_0_k.s": "s_endpgm\n",
        "ui_output_agent_7_dispatch_4/code.json": '{"code": null, "version": "3.0.0"}',
    }
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize("part", ["", DISPATCH, f"{DISPATCH}/code.json", f"stats_{DISPATCH}.csv"])
def test_a_folder_gives_the_processor_and_the_occupancy(folder, part):
    program = wk.load(folder / part)
    assert (program.mcpu, program.capture.waves_per_simd, program.capture.compute_units) == ("gfx950", 1.5, 2)
    assert {Path(path).name for path in program.files_read} == {"9_agent_info.csv", "filenames.json"}
    assert wk.cycles(program, policy="safe").functions["waves_per_simd"].item() == 1.5
    assert wk.cycles(program, waves_per_simd=4).functions["waves_per_simd"].item() == 4


def test_every_entry_point_reads_a_dispatch_once(folder, capsys):
    (folder / "host" / "9_gfx950_code_object_id_2.out").write_bytes(AMDGPU_ELF_HEADER)
    assert wk.cycles(folder).functions[["function", "waves_per_simd"]].values.tolist() == [["copy", 1.5]]
    assert wk.check(folder).safe
    assert list(wk.calibrate(folder).traces["waves_per_simd"]) == [1.5]
    assert main(["cycles", str(folder)]) == 0
    printed = capsys.readouterr()
    assert printed.out.count("copy") == 1
    assert "9_gfx950_code_object_id_2.out is left out" in printed.err


def test_a_code_objects_name_settles_which_gpu_ran(folder):
    (folder / "host" / "9_agent_info.csv").write_text(AGENTS + '3,"GPU","gfx942"\n')
    with pytest.raises(WaitkitError, match="ran on gfx942 or gfx950"):
        wk.load(folder)
    assert wk.load(folder, "gfx942").mcpu == "gfx942"
    (folder / "host" / "9_gfx950_code_object_id_2.out").touch()
    (folder / "host" / "9_gfx942_code_object_id_1.out").touch()
    assert wk.load(folder).mcpu == "gfx950"
    with pytest.raises(WaitkitError, match="say gfx950, which conflicts with --mcpu gfx942"):
        wk.load(folder, "gfx942")


@pytest.mark.parametrize("text", ['{"wave_filenames": {"0"', "[]", '{"wave_filenames": {"0": {"0": {"0": {"0": 1}}}}}'])
def test_a_damaged_list_of_waves_is_named(folder, text):
    (folder / DISPATCH / "filenames.json").write_text(text)
    with pytest.raises(WaitkitError, match=r"filenames\.json: cannot read this as rocprofv3's list of waves"):
        wk.load(folder)


@pytest.mark.parametrize("text", ["", "version https://git-lfs.github.com/spec/v1\n", "<<<<<<< HEAD\n{}\n"])
def test_a_damaged_dispatch_is_not_passed_over(folder, text):
    damaged = folder / "ui_output_agent_9_dispatch_9" / "code.json"
    damaged.parent.mkdir()
    damaged.write_text(text)
    assert wk.check(folder, executor=1).failures.file.tolist() == [str(damaged)]


def test_an_agent_file_that_names_no_gpu_is_blamed(folder):
    (agents,) = folder.rglob("*agent_info.csv")
    agents.write_text(agents.read_text().replace(",", ";"))
    with pytest.raises(wk.WaitkitError, match=r"agent_info\.csv: no GPU is in its column Name"):
        wk.load(folder)


def test_occupancy_is_that_of_the_traces_index(shared):
    for row in campaign.index(shared / "traces"):
        if lives := campaign.wave_lives(row):
            assert capture_of(lives).waves_per_simd == approx(float(row["waves_per_simd_mean"]), abs=0.011)


def test_every_published_trace_loads(shared, tmp_path):
    more = shared / "traces" / "more"
    for folder in (shared / "traces", more):
        with open(folder / "index.csv", newline="") as index:
            for row in csv.DictReader(index):
                result = wk.cycles(folder / row["file"], row["gfx"])
                assert [estimate.traced_waves for estimate in result.estimates] == [int(row["waves"])], row["file"]
                has_symbol = result.program.functions[0].name != "snippet"
                assert not (has_symbol and result.program.gaps), row["file"]
    assert wk.check(more / "gfx950" / "library_gemm.json", mcpu="gfx950").verdict != "safe"
    assert wk.cycles(more / "forms" / "eight-columns.gfx950.json", "gfx950").estimates[0].traced_waves == 12
    with pytest.raises(WaitkitError, match="from rocprofv2"):
        wk.load(more / "forms" / "rocprofv2.gfx942.json", "gfx942")
    shutil.unpack_archive(more / "forms" / "softmax-folder.tar.xz", tmp_path)
    program = wk.load(tmp_path)
    assert (program.mcpu, program.capture.waves_per_simd, program.capture.compute_units) == ("gfx950", 7.53, 4)
