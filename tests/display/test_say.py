"""`wk.say`, in the cases that the notebooks' own inputs do not reach."""

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import waitkit as wk
from waitkit.display.say.reading import prose
from waitkit.studies.validation import published, published_pairs

SWAP_WITHOUT_BARRIER = """\
v_lshlrev_b32 v1, 2, v0
ds_write_b32 v1, v0
v_xor_b32 v2, 256, v1
ds_read_b32 v3, v2
s_endpgm
"""


@pytest.mark.parametrize("text", ["<b>x</b>", "__k__", "$vgpr0 and $vgpr1", "[a](b)", "a*b*c", "a`b", "&amp;"])
def test_a_users_text_stays_text(text):
    (paragraph,) = MarkdownIt().parseInline(prose(text))
    assert {token.type for token in paragraph.children} <= {"text", "code_inline"}
    assert "".join(token.content for token in paragraph.children) == text


def test_what_no_wait_mends_stays_unsafe():
    text = wk.say.mended(wk.insert(wk.loads(SWAP_WITHOUT_BARRIER, "gfx942").with_workgroup(128))).text
    assert "stays **unsafe**" in text
    assert "one is missing before line 4" in text


def test_a_mended_fragment_says_what_its_verdict_leaves_out():
    run = wk.insert("lds-dma-then-read.bad")
    assert "Not checked in `k`: more than one wave" in wk.say.mended(run).text
    assert "but it does not check all" in wk.say.races(wk.check(run)).text


def test_an_address_from_data_is_not_called_free_of_races():
    assert "**cannot decide**" in wk.say.races(wk.check(wk.insert("lds-dma-unscoped"))).text


def test_a_finding_on_the_passs_output_counts_in_the_input():
    program = wk.sample("reduce", "gfx942")
    line = next(number for number, text in enumerate(program.lines, 1) if "BUFFER_WBL2" in text)
    assert f"`BUFFER_WBL2` on line {line} " in wk.say.verdict(wk.check(program, policy="llvm-22")).text


def test_a_perfect_model_meets_every_goal_and_a_hopeful_one_misses():
    traces, pairs = published(), published_pairs()
    exact = dict.fromkeys(("modelled", "low", "high"), traces.measured)
    traces = traces.assign(**exact, loop_modelled=traces.loop_measured, top_wait_rank=1)
    pairs = pairs.assign(modelled_ratio=pairs.measured_ratio, anchored_after=pairs.measured_after)
    perfect = wk.say.goals(traces, pairs).text
    assert "misses **0 of its 9 goals**" in perfect
    assert perfect.count(", met") == 9
    assert "In **0 of the" in wk.say.pairs(pairs).text
    hopeful = pairs.assign(modelled_ratio=0.01)
    assert "misses **3 of its 9 goals**" in wk.say.goals(traces, hopeful.assign(measured_ratio=1.2)).text
    assert f"In **{(pairs.kind == 'waits').sum()} of the" in wk.say.pairs(hopeful).text


def test_the_order_of_versions_is_judged_against_the_measured_one():
    versions = pd.DataFrame({"measured_ms": [4.0, 5.0, 3.0, 2.0], "modelled_ms": [4.0, 3.0, 3.5, 1.0]})
    assert "**1 of these 3 steps** the right way round, which misses" in wk.say.sgemm(versions).text


def test_results_that_have_no_such_sentence_are_refused():
    with pytest.raises(wk.WaitkitError, match="one program"):
        wk.say.verdict(wk.check(["wbl2-release.bad", "wbl2-release.good"]))
    with pytest.raises(wk.WaitkitError, match="at least two policies"):
        wk.say.change(wk.compare("wbl2-release", ["safe"]))


@pytest.mark.parametrize("say", [wk.say.change, wk.say.policies, wk.say.latency])
@pytest.mark.parametrize("policy", ["safe,barrier=never", "safe,force_zero=true"])
def test_a_comparison_on_assembly_says_that_the_pass_mended_it_and_only_adds(say, policy):
    text = say(wk.compare("wbl2-release.bad", ["safe", policy])).text
    assert "as given is unsafe" in text
    assert text.count("only adds waits") == 1


def test_an_unsafe_kernel_with_no_race_is_told_why():
    assert "Other rules that find something: `write-back`." in wk.say.races(wk.check("wbl2-release.bad")).text


def test_a_wait_at_the_limit_of_its_field_says_so():
    reads = "".join(f"ds_read_b32 v{register}, v0\n" for register in range(1, 18))
    run = wk.insert(wk.loads(f"{reads}s_waitcnt lgkmcnt(14)\nv_mov_b32 v0, v1\ns_endpgm\n", "gfx942"))
    assert "16 operations on lgkmcnt are younger, but 14 is the largest count" in run.explain(18)
