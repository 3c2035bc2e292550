"""train-v2, valid-v2 and test-v2: who their members are, and that they stay apart."""

import importlib
from collections import Counter

import numpy as np
import pytest

from cascade_env import BatchEnv, Population, Spec, Style, load_policy
from cascade_env.agents.shipped import OWN_NETWORKS, shipped_files
from cascade_env.arena import play_table
from cascade_env.errors import InputError
from cascade_env.policies.provenance import populations_met
from cascade_env.policies.seating import Seating
from cascade_env.policies.spec import split_specs
from cascade_env.search import Guided
from cascade_env.styles import TASTES
from places import ROOT
from recorded import random_batch
from reference import TABLE_SIZES

NAMES = "train-v2", "valid-v2", "test-v2"


def kinds(name):
    """How many members have each set of settings beyond a temperature and tastes."""
    usual = {"temperature", *TASTES, *(f"later_{taste}" for taste in TASTES)}
    return Counter("".join(one.style.settings.keys() - usual) for one in Spec.parse(name).source)


def test_they_share_no_weights_and_no_member():
    files = [set(Spec.parse(name).digests(TABLE_SIZES).values()) for name in NAMES]
    assert sum(map(len, files)) == len(set.union(*files))
    styles = np.concatenate([Population(name).styles for name in NAMES])
    assert len(np.unique(styles, axis=0)) == 400 + 200 + 400


def test_they_add_under_two_megabytes():
    bases = [shipped_files()[base] for name in NAMES[1:] for base in OWN_NETWORKS[name]]
    assert sum(file.stat().st_size for file in [*bases, *shipped_files(".toml").values()]) < 2e6


def test_half_of_the_test_population_has_kinds_of_style_that_the_others_lack():
    assert kinds("train-v2").keys() == kinds("valid-v2").keys() == {""}
    novel = dict.fromkeys(["change_turn", "change_round", "repeat", "envy"], 50)
    assert kinds("test-v2-novel") == novel
    assert kinds("test-v2") == {"": 200, **novel}


@pytest.mark.parametrize(
    ("spec", "is_met"),
    [
        ("train-v2", False),
        ("valid-v2", False),
        ("test-v2", True),
        ("test-v2-novel", True),
        ("test-v2-familiar-017", True),
        ("test-v2-mmd:clubs=1", True),
        ("guided:rivals=test-v2:ppo-v0", True),
    ],
)
def test_any_part_of_the_test_population_counts_as_meeting_it(spec, is_met):
    held_out = {"test-v1", "test-v2"}
    assert held_out & set(populations_met(spec)) == (held_out if is_met else set())


def test_a_member_is_a_spec_by_its_name():
    pool, view = Population(" Valid-V2"), random_batch(4, 3, games=20).view(0)
    member, chances = pool.names[17], pool.policies[17].probabilities(view)
    assert split_specs(f"a:x=1,b={member},c=test-v2") == ["a:x=1", f"b={member}", "c=test-v2"]
    assert np.array_equal(load_policy(member.upper()).probabilities(view), chances)
    plain = load_policy(member, temperature=1, **dict.fromkeys(TASTES, 0)).probabilities(view)
    assert np.allclose(plain, pool.policies[17].base.probabilities(view))
    with pytest.raises(InputError, match="Unknown policy"):
        load_policy("valid-v2-200")


def test_a_part_is_saved_and_loaded_with_its_names(tmp_path):
    part = Population("train-v2").split(0.1)[0]
    part.save(tmp_path / "part.toml")
    again = Population(tmp_path / "part.toml")
    assert again.names == part.names and np.array_equal(again.styles, part.styles)


@pytest.mark.parametrize("players", TABLE_SIZES)
@pytest.mark.parametrize("name", NAMES)
def test_they_play_matches_at_every_size_and_beat_greedy(name, players):
    lineup = [name] + ["greedy"] * (players - 1)
    table = play_table(lineup, deals=20, rounds=5, seed=1, workers=1)
    assert table.entrants[0].times_par.low > 1.5


def test_softening_divides_the_log_weights():
    view = random_batch(4, 15, games=20, rounds=2).view(0)
    style = Style(temperature=0.8, clubs=3, change_round=1, later_aces=4, repeat=2, envy=-3)
    sharp, soft = (
        load_policy("ppo-v1", **one.settings).probabilities(view)
        for one in (style, style.softened(2))
    )
    assert np.allclose(soft, np.sqrt(sharp) / np.sqrt(sharp).sum(axis=1, keepdims=True))


def test_the_true_styles_tell_a_search_more_about_the_piles_than_shuffled_ones():
    batch, rng = BatchEnv(60, 4), np.random.default_rng(0)
    seating = Seating.of(["ppo-v0", *["valid-v2"] * 3], 60, [rng] * 4)
    batch.start(0)
    for _ in range(8):
        batch.advance(seating.picks(batch))
    styles, search = (
        seating.roster.styles[seating.lineup],
        Guided("ppo-v0", "ppo-v0", informed=True),
    )
    held = (batch.piles[:, 1:, None] >> np.arange(52)) & 1
    true, shuffled = (
        np.square(search.belief(batch.view(0).with_styles(told)).piles - held).mean()
        for told in (styles, np.roll(styles, 1, axis=0))
    )
    assert true < 0.9 * shuffled


def test_the_screen_keeps_only_styles_that_cost_little(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    tool, rng = importlib.import_module("make_populations"), np.random.default_rng(0)
    hearts = iter([{"hearts": 40}, {"hearts": 0.1}] * 10)
    (kept,) = tool.competent("ppo-v0", lambda _: next(hearts), 1, rng)
    assert kept.style == Style(hearts=0.1)
