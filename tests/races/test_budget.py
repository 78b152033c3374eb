"""Past a stated budget of work, the answer is `not proved`."""

import waitkit as wk


def stores(count):
    """Every wave stores its own number to the same bytes, so each store clashes with all the others."""
    return wk.loads("v_mov_b32 v1, 0\n" + "ds_write_b32 v1, v0\n" * count + "s_endpgm\n", "gfx942")


def test_a_few_unordered_pairs_are_races():
    assert set(wk.check(stores(3), workgroup_size=128).findings.rule) == {"lds-race"}


def test_too_many_unordered_pairs_are_a_gap():
    result = wk.check(stores(2000), workgroup_size=128)
    assert result.verdict == "not proved"
    assert "more than 100,000 pairs" in result.unchecked.query("kind == 'lds-budget'").message.item()
