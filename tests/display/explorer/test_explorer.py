"""The explorer's controls, set as the browser sets them."""

import re
from xml.etree import ElementTree

import ipywidgets
import pytest

import waitkit as wk
from tests.display.explorer.driving import card, choose, export, open_tab, panel, upload, words
from waitkit.display.explorer.tabs import TITLES
from waitkit.insertion.policy.options import all_options
from waitkit.insertion.policy.patches import PATCHES
from waitkit.insertion.policy.presets import PRESETS

ODD_NAME = 'a<b>&"c"$x$'
LACKS_A_WAIT = "global_load_dword v0, v[8:9], off\nv_add_f32 v1, v0, v0\ns_endpgm\n"


@pytest.fixture
def small():
    return wk.explore("matmul-small")


def test_it_opens_on_a_sample_with_nothing_given():
    explorer = wk.explore()
    assert isinstance(explorer, ipywidgets.Widget)
    assert (explorer.controls["kernel"].value, explorer.policy) == ("matmul", wk.policy())
    assert panel(explorer, "message") == ""


def test_the_figures_are_those_of_the_library():
    program = wk.sample("matmul")
    explorer = wk.explore(program, "llvm-22")
    choose(explorer, barrier="drain", waves_per_simd=1, latency_scale=2.0, trips=20)
    both = wk.compare(program, ["llvm-22", "llvm-22,barrier=drain"], waves_per_simd=1, latency_scale=2.0, trips=20)
    old, new = both.functions.itertuples()
    assert card(explorer, "waits").startswith(f"Waits {new.waits} ")
    assert card(explorer, "waits").endswith(f"baseline {old.waits}")
    assert f"{new.cycles:,.0f} {new.change_percent:+.2f}%" in card(explorer, "cycles")
    assert card(explorer, "cycles").endswith(f"baseline {old.cycles:,.0f}")
    assert explorer.run.text == wk.insert(program, "llvm-22,barrier=drain").text


def test_every_option_and_preset_has_a_control_and_a_line_of_python():
    explorer = wk.explore("patch-179358")
    for option in all_options():
        value = next(each for each in option.values if each != getattr(explorer.policy, option.name))
        choose(explorer, **{option.name: value})
        assert getattr(explorer.policy, option.name) == value
        assert eval(panel(explorer, "python").partition(" baseline:")[0], {"wk": wk}) == explorer.policy
        assert panel(explorer, "message") == ""
    for preset in PRESETS:
        choose(explorer, preset=preset)
        assert explorer.policy == wk.policy(preset)
        assert all(explorer.controls[number].value == explorer.policy.has_patch(number) for number in PATCHES)


def test_a_patch_moves_the_controls_that_depend_on_it(small):
    small.controls[154970].value = False
    assert small.policy == wk.policy().without_patch(154970)
    assert (small.controls[155370].value, small.controls["drain_before_signal"].value) == (False, True)
    assert "155370 would hide the absence of 154970" in panel(small, "message")
    choose(small, barrier="lds")
    assert panel(small, "message") == ""


def test_a_rule_stays_through_every_change():
    def drain(site):
        return {"vmcnt": 0} if site.is_barrier else None

    explorer = wk.explore(wk.insert(wk.sample("matmul"), wk.policy(rules=[drain])))
    choose(explorer, fence="keep", preset="llvm-22")
    explorer.controls[220357].value = True
    assert explorer.policy == wk.policy("llvm-22", rules=[drain]).with_patch(220357)
    assert "drain" in set(explorer.run.waits.rule)


def test_pinning_and_going_back(small):
    small.policy = "llvm-22,fence=keep"
    assert (small.controls["preset"].value, small.controls["fence"].value) == ("llvm-22", "keep")
    assert small.workbench.steps["changes"]["count"] > 0
    small.controls["pin"].click()
    assert small.baseline == small.policy
    assert small.workbench.steps["changes"]["count"] == 0
    assert "%" not in card(small, "cycles")
    choose(small, preset="tight")
    small.controls["revert"].click()
    assert small.policy == wk.policy("llvm-22", fence="keep")


def test_unsafe_and_uncalibrated_stand_beside_the_cycles_and_no_gain_is_green():
    explorer = wk.explore("matmul-pipelined")
    assert not re.search("unsafe|uncalibrated", card(explorer, "cycles"))
    choose(explorer, processor="gfx1201", fence="lds-only")
    assert re.search("\N{MINUS SIGN}[\\d.]+% unsafe uncalibrated", card(explorer, "cycles"))
    assert "wkx-faster" not in explorer.panels["scoreboard"].value
    assert "[fence]" in words(open_tab(explorer, "Verdict"))


def test_only_the_visible_tab_is_drawn(small):
    for title in TITLES:
        assert open_tab(small, title)
        assert (bool(small.workbench.graph), bool(small.workbench.page)) == (title == "CFG", title not in TITLES[:2])
        assert panel(small, "message") == ""


def test_kernel_processor_and_function():
    explorer = wk.explore("calls", mcpu="gfx900")
    last = wk.sample("calls", "gfx900").functions[-1].name
    choose(explorer, function=last, processor="gfx1100", waves_per_simd=16)
    assert (explorer.run.source.mcpu, explorer.controls["function"].value) == ("gfx1100", last)
    choose(explorer, kernel="gds")
    assert explorer.controls["processor"].options == ("gfx900", "gfx1100")
    assert explorer.run.source.mcpu == "gfx1100"
    choose(explorer, processor="gfx900")
    assert (explorer.controls["waves_per_simd"].label, panel(explorer, "message")) == ("from the code", "")


def test_a_functions_cycles_include_its_callees():
    explorer = wk.explore("calls")
    for row in wk.cycles(explorer.run).functions.itertuples():
        choose(explorer, function=row.function)
        assert card(explorer, "cycles").startswith(f"Modelled cycles per wave {row.cycles:,.0f} ")


def test_source_code_is_compiled_for_the_chosen_processor(small, tool):
    tool("llc-22")
    upload(
        small,
        "k.ll",
        "define amdgpu_kernel void @k(ptr addrspace(1) %p) {\n store i32 1, ptr addrspace(1) %p\n ret void\n}",
    )
    for mcpu in ("gfx90a", "gfx1201"):
        choose(small, processor=mcpu)
        assert (small.run.source.mcpu, panel(small, "message")) == (mcpu, "")


def test_uploaded_assembly_is_judged_as_written_until_the_policy_changes(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    upload(small, "k.s", LACKS_A_WAIT)
    assert "k.s" in panel(small, "message")
    assert panel(small, "scoreboard") == ""
    choose(small, processor="gfx942")
    assert card(small, "verdict").startswith("File's verdict unsafe")
    choose(small, preset="llvm-22")
    assert (
        card(small, "verdict") == "Verdict after the pass safe unsafe as written 0 errors, 0 warnings baseline unsafe"
    )
    assert not list(tmp_path.iterdir())


def test_an_upload_is_judged_as_written_whatever_ran_before():
    explorer = wk.explore("wbl2-release.bad", "safe")
    assert card(explorer, "verdict").startswith("Verdict after the pass safe unsafe as written")
    upload(explorer, "k.s", wk.sample("wbl2-release.bad").text)
    assert card(explorer, "verdict").startswith("File's verdict unsafe")


def test_an_upload_comes_in_pieces_and_may_start_again(small):
    text = wk.sample("wbl2-release.bad").text
    small.controls["upload"]._handle_custom_msg({"name": "given-up.s", "size": 99, "offset": 0}, [b"s_nop"])
    upload(small, "k.s", text, piece=100)
    assert small.run.source.text == text


def test_a_second_upload_of_one_name_replaces_the_first(small):
    for name in ("wbl2-release.bad", "wbl2-release.good"):
        upload(small, "k.s", wk.sample(name).text)
    assert card(small, "verdict").startswith("File's verdict safe")
    assert sum("k.s" in label for label in small.controls["kernel"].options) == 1


@pytest.mark.parametrize("content", [b"", b"\0\1\2", b"Dear reader,", b"bb.0:\n  $vgpr0 = V_NO_SUCH_THING\n"])
def test_a_bad_upload_is_named_and_the_explorer_goes_on(small, content):
    upload(small, "bad.mir", content)
    choose(small, barrier="drain")
    assert panel(small, "message").startswith("bad.mir")
    assert not (panel(small, "scoreboard") or open_tab(small, "CFG") or small.workbench.waits)
    choose(small, kernel="softmax")
    assert (panel(small, "message"), card(small, "verdict")[:19]) == ("", "File's verdict safe")


def test_other_errors_appear_and_pass(small):
    def broken(site):
        raise KeyError("<oops>")

    small.policy = wk.policy(rules=[broken])
    assert re.search("broken.*<oops>", panel(small, "message"))
    assert panel(small, "scoreboard") == ""
    small.controls["revert"].click()
    choose(small, trips=0)
    assert "a trip count must be" in panel(small, "message")
    choose(small, trips=3)
    assert (panel(small, "message"), bool(panel(small, "scoreboard"))) == ("", True)
    assert "absent.mir: cannot read" in panel(wk.explore("absent.mir"), "message")


def test_names_stay_text(small):
    text = wk.sample("patch-179358").text.partition("\n...\n")[2].replace("patch_179358", f"'{ODD_NAME}'")
    upload(small, "<i>.mir", text)
    choose(small, processor="gfx942")
    assert small.controls["function"].label == ODD_NAME
    for markup in (small.workbench.explanation, open_tab(small, "Advice")):
        assert ODD_NAME in words(markup)
        assert "a<b>" not in markup
        assert "<i>.mir" not in markup


@pytest.mark.parametrize("title", ["CFG", "Density"])
def test_exporting_figures(small, tmp_path, title):
    open_tab(small, title)
    for name in ("a.svg", "a.png", "a.pdf"):
        assert export(small, "figure", tmp_path / name) == f"Wrote {tmp_path / name}."
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")
    assert [(tmp_path / name).read_bytes()[:4] for name in ("a.png", "a.pdf")] == [b"\x89PNG", b"%PDF"]
    assert "unknown picture format" in export(small, "figure", tmp_path / "a.xyz")
    assert not (tmp_path / "a.xyz").exists()


def test_exporting_the_report_the_code_and_the_policy(tmp_path):
    explorer = wk.explore("matmul")
    choose(explorer, barrier="drain", latency_scale=2.0)
    for what, name in (("report", "r.md"), ("code", "k.mir"), ("policy", "p.yaml")):
        export(explorer, what, tmp_path / name)
    assert f"{wk.cycles(explorer.run, latency_scale=2).functions.cycles[0]:,.0f}" in (tmp_path / "r.md").read_text()
    assert (tmp_path / "k.mir").read_text() == explorer.run.text
    assert wk.policy(tmp_path / "p.yaml") == explorer.policy


def test_a_typed_name_stays_with_its_kind_and_what_was_written_is_soon_forgotten(small, tmp_path):
    export(small, "policy", tmp_path / "mine.yaml")
    choose(small, barrier="drain")
    assert small._exports.status.value.strip() == ""
    choose(small, export="code")
    assert small.controls["path"].value == "with-waits.mir"
    choose(small, export="policy")
    assert small.controls["path"].value == str(tmp_path / "mine.yaml")


@pytest.mark.parametrize(("title", "start"), [("Listing", "<!doctype"), ("Advice", "matmul"), ("Verdict", "safe")])
def test_exporting_texts(small, tmp_path, title, start):
    open_tab(small, title)
    path = tmp_path / small.controls["path"].value
    export(small, "figure", path)
    assert path.read_text("utf-8").startswith(start)


def test_the_report_on_assembly_starts_from_the_code_as_written(tmp_path):
    explorer = wk.explore(wk.loads(LACKS_A_WAIT, "gfx942"))
    choose(explorer, assembly="add missing waits")
    export(explorer, "report", tmp_path / "r.html")
    assert "in one function" in words((tmp_path / "r.html").read_text())


def test_a_file_is_replaced_only_after_a_question_about_that_file(small, tmp_path):
    first, second = tmp_path / "first.yaml", tmp_path / "second.yaml"
    for path in (first, second):
        path.write_text("mine")
    export(small, "policy", first)
    small.controls["save"].click()
    choose(small, path=str(second))
    small.controls["overwrite"].click()
    assert (first.read_text(), second.read_text()) == ("mine", "mine")
    small.controls["overwrite"].click()
    assert (first.read_text(), wk.policy(second)) == ("mine", small.policy)
    assert small.controls["overwrite"].disabled
