"""Styles, and populations of styled members."""

import pickle
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arena_helpers import save_checkpoint
from cascade_env import BatchEnv, Population, Spec, Style, Traits, arena, card_name, load_policy
from cascade_env.errors import InputError
from cascade_env.policies.likeness import alike_groups
from cascade_env.policies.population import load_opponent
from cascade_env.policies.provenance import populations_met
from cascade_env.policies.seating import Roster, Seating
from cascade_env.policies.spec import split_specs
from cascade_env.styles import TASTES
from recorded import random_batch

SUITS = dict(zip("CDHS", TASTES, strict=False))
GROUP = np.array(
    [
        {"A": "aces", "J": "faces", "Q": "faces", "K": "faces"}.get(name[0], SUITS[name[-1]])
        for name in map(card_name, range(52))
    ]
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


class Counted:
    """Uniform picks, and a list of its calls' sizes."""

    traits = Traits(mixes_seats=True)

    def __init__(self):
        self.calls = []

    def __call__(self, view, rng):
        raise AssertionError("a style asks for probabilities")

    def probabilities(self, view):
        self.calls.append(len(view))
        return view.action_mask / view.action_mask.sum(1, keepdims=True)


def favoured(policy, view):
    """The groups whose cards are likelier than uniform, in each game."""
    share = policy.probabilities(view) * view.action_mask.sum(1, keepdims=True)
    return [set(GROUP[row > 1.001]) for row in share]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.sampled_from(["ppo-v1", "greedy"]),
    st.floats(0.2, 5),
    st.floats(0, 1),
    st.dictionaries(st.sampled_from(TASTES), st.floats(-9, 9)),
    st.integers(0, 12),
)
def test_a_style_follows_its_formula(base, temperature, epsilon, tastes, turn):
    view = random_batch(4, turn, games=8).view(2)
    bonus = np.array([tastes.get(group, 0) for group in GROUP])
    weights = load_policy(base).probabilities(view) ** (1 / temperature) * np.exp(bonus)
    uniform = view.action_mask / (13 - turn)
    expected = (1 - epsilon) * weights / weights.sum(1, keepdims=True) + epsilon * uniform
    styled = load_policy(base, temperature=temperature, epsilon=epsilon, **tastes)
    assert styled.probabilities(view) == pytest.approx(expected, abs=1e-9)
    assert np.array_equal(load_policy(styled.name).probabilities(view), styled.probabilities(view))


def test_picks_follow_the_probabilities(view):
    policy, many = load_policy("ppo-v1:temperature=3:hearts=2:epsilon=0.2"), view[[0] * 20_000]
    shares = np.bincount(policy(many, np.random.default_rng(0)), minlength=52) / len(many)
    assert shares == pytest.approx(policy.probabilities(view[0])[0], abs=0.012)


def test_tastes_change_at_their_turn_and_round():
    policy = load_policy("random", clubs=5, later_hearts=5, change_turn=0.25, change_round=1)
    for turns, group in (0, "clubs"), (4, "clubs"), (13 + 3, "clubs"), (13 + 4, "hearts"):
        view = random_batch(4, turns, games=16, rounds=2).view(0)
        assert set().union(*favoured(policy, view)) == {group}


def test_a_habit_repeats_the_last_group_and_envy_follows_the_best_opponent():
    view = random_batch(4, 14, games=64, rounds=2).view(1)
    repeated = favoured(load_policy("random:repeat=5"), view)
    assert any(repeated)
    assert all(groups <= {GROUP[view.picks[row, -1]]} for row, groups in enumerate(repeated))
    envied = favoured(load_policy("random:envy=5"), view)
    for row, groups in enumerate(envied):
        pile = view.past_piles[row, 0, 1 + view.past_scores[row, 0, 1:].argmax()]
        held = GROUP[[card for card in range(52) if pile >> card & 1]]
        assert groups <= {max(TASTES, key=lambda g: (held == g).sum() / (g == GROUP).sum())}
    assert any(envied) and not any(favoured(load_policy("random:envy=5"), view.without_past()))


def test_every_form_takes_a_style(view):
    path = save_checkpoint("runs/a/final.safetensors")
    Path("bot.py").write_text(
        "import cascade_env\nbot = cascade_env.load_policy('ppo-v1')\n"
        "class Own:\n def __init__(self, temperature): self.temperature = temperature\n"
        " def __call__(self, view, rng): ...\n"
    )
    for base in "greedy", "PPO-v1:argmax", path, "bot.py:bot":
        expected = load_policy(base, epsilon=0.5, clubs=2).probabilities(view)
        text = f"mine={base}:Epsilon=0.5,clubs=2"
        assert split_specs(f"{text},greedy") == [text, "greedy"]
        assert np.array_equal(load_policy(text).probabilities(view), expected)
    assert load_policy("bot.py:Own:temperature=2").temperature == 2
    assert load_policy("guided:worlds=8:ppo-v1:clubs=2").policy.name == "ppo-v1:clubs=2"
    assert populations_met(load_policy("test-v1-base:clubs=1")) == ("test-v1",)
    assert path in Spec.parse(f"{path}:clubs=1").digests([4])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: load_policy("search:epsilon=0.1"), "has no probabilities"),
        (lambda: load_policy("ppo-v1:temperature=0"), "from 0.01 to 100"),
        (lambda: load_policy("ppo-v1:clubs=lots"), "clubs must be a number"),
        (lambda: load_policy("ppo-v1", clubs=float("nan")), "clubs must be a number"),
        (lambda: load_policy("ppo-v1", club=1), "Did you mean 'clubs'"),
        (lambda: load_policy("ppo-v1:club=1"), "Did you mean 'clubs'"),
        (lambda: load_policy("ppo-v1:later_clubs=1"), "need a change_turn"),
        (lambda: load_opponent("train-v1:clubs=1"), "is a population"),
        (lambda: Population.generate([], 3), "at least one base"),
        (lambda: Population.generate(["greedy"], 10**9), "size must be"),
        (lambda: Population(["greedy", "random"]).split(0.1), "leaves one part empty"),
        (lambda: Population(["greedy"]).save("pool.json"), r"ends in \.toml"),
        (lambda: Population([Counted()]).save("pool.toml"), "may not run"),
        (lambda: Population("population:none/*.safetensors"), "No file matches"),
        (lambda: Population("gone.toml"), "Cannot read"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_members_of_one_base_are_asked_together_each_in_its_own_style():
    base = Counted()
    pool = Population([load_policy(base, **{taste: 99}) for taste in TASTES] * 50)
    roster, batch = Roster([pool]), random_batch(4, 0, games=200)
    lineup = roster.draw(np.zeros((200, 4), int), np.random.default_rng(0).random)
    rngs = map(np.random.default_rng, range(9))
    for seating, calls in (
        (Seating.by_member(roster, lineup, rngs), [800]),
        (Seating.by_seat(roster, lineup, dict(zip(range(4), rngs, strict=False))), [200] * 4),
    ):
        base.calls.clear()
        picks, wanted = seating.picks(batch), np.array(TASTES)[lineup % 6]
        can = (batch.observe()[1] & (wanted[..., None] == GROUP)).any(-1)
        assert base.calls == calls and np.array_equal(GROUP[picks] == wanted, can)


def test_a_generated_population_is_seeded_splits_and_shares_its_bases():
    pool = Population.generate(["ppo-v1", "train-v1"], size=90, seed=1)
    assert len(pool) == len(set(pool.names)) == 90 and len(pool.bases) == 9
    assert len(repr(pool)) < 80 and pool.name == "generated"
    assert Population.generate(["ppo-v1", "train-v1"], 20, seed=1).names == pool.names[:20]
    assert not set(Population.generate(["ppo-v1"], 20, seed=2).names) & set(pool.names)
    first, second = pool.split(0.8, seed=0)
    assert (len(first), len(second)) == (72, 18) and sum(second.weights) == pytest.approx(1)
    assert sorted(first.names + second.names) == sorted(pool.names)
    assert first.names == pool.split(0.8, seed=0)[0].names != pool.split(0.8, seed=1)[0].names
    assert Population(second.spec.text).names == second.names
    assert len(pickle.loads(pickle.dumps(pool)).bases) == 9


@pytest.mark.parametrize("seed", range(3))
def test_no_held_out_member_plays_exactly_as_a_training_member(seed):
    batch = BatchEnv(50)
    batch.start(7)
    pool = Population.generate(["ppo-v1", "train-v1"], size=90, seed=seed)
    train, held_out = (
        [one.probabilities(batch.view(0)).round(8).tobytes() for one in part.policies]
        for part in pool.split(0.5, seed=seed)
    )
    assert len({*train, *held_out}) < 90 and not {*train} & {*held_out}
    assert len(train) == len(held_out) == 45


@pytest.mark.parametrize(
    ("twins", "others"),
    [
        (["ppo-v1", "copy.safetensors"], ["ppo-v0", "ppo-v1:argmax"]),
        (["a=search", "b=search"], ["search:samples=2", "greedy"]),
        (["random", "random:temperature=2"], ["random:envy=1", "random:envy=2"]),
        (["random:change_round=4", "random"], ["random:change_round=4:later_aces=1", "greedy"]),
    ],
)
def test_a_split_goes_by_how_members_play_and_not_by_their_names(twins, others):
    shutil.copy(*Spec.parse("ppo-v1").files([4]).values(), "copy.safetensors")
    pool = Population(twins + others)
    assert alike_groups(pool.spec.members, pool.policies) == [0, 0, 2, 3]
    assert [len(part) for part in Population(twins + others[:1]).split(0.6)] in ([2, 1], [1, 2])
    with pytest.raises(InputError, match="All 2 members play exactly alike"):
        Population(twins).split(0.5)


def test_a_saved_population_plays_alike_from_anywhere(tmp_path, monkeypatch):
    path = save_checkpoint("work/runs/a/final.safetensors")
    members = {f"mine={path}:clubs=2.5": 3, f"{path}:argmax": 1, "ppo-v1:faces=-1": 2, "greedy": 1}
    pool = Population(members)
    pool.save("work/pools/pool.toml")
    expected = arena.play_table([pool] * 4, deals=20, workers=1).entrants[0].score
    Path("work").rename("moved")
    monkeypatch.chdir("moved/runs")
    text = (file := Path("../pools/pool.toml")).read_text()
    file.write_bytes(text.replace("policy", "Policy").replace("\n", "\r\n\r\n").encode("utf-16"))
    again = Population(file)
    assert (again.names[0], again.weights) == ("mine", pool.weights)
    assert arena.play_table([str(file)] * 4, deals=20, workers=1).entrants[0].score == expected
    env = gymnasium.make("cascade_env:Cascade-v0", opponents=str(file))
    assert env.unwrapped.lineup_names == again.names


def test_the_first_format_of_population_files_opens():
    pool = Population(Path(__file__).parents[1] / "fixtures" / "population-v1.toml")
    assert pool.names == ("ppo-v1:temperature=2:clubs=-3.5", "plain")
    assert pool.weights == (0.25, 0.75)
    assert np.array_equal(pool.styles[0], Style(temperature=2, clubs=-3.5).row)


def test_a_pattern_gives_its_files_and_a_new_match_changes_the_digests():
    paths = [save_checkpoint(f"runs/{name}/final.safetensors") for name in "ba"]
    text = "population:runs/*/final.safetensors:epsilon=0.1*2+greedy"
    pool, before = Population(text), Spec.parse(text).digests([4])
    assert pool.names == (*(f"{path}:epsilon=0.1" for path in sorted(paths)), "greedy")
    assert pool.weights == (0.4, 0.4, 0.2) and len(Population("runs/*/final.safetensors")) == 2
    save_checkpoint("runs/c/final.safetensors")
    assert Spec.parse(text).digests([4])[text] != before[text]


def test_only_an_informed_policy_is_shown_the_styles_from_its_own_seat_on():
    seen = {}

    def watcher(informed):
        def policy(view, rng):
            seen[informed] = view[1:].styles
            return view.action_mask.argmax(1)

        policy.traits = Traits(informed=informed)
        return policy

    batch = BatchEnv(3, 4)
    batch.start(0)
    lineup = ["random:clubs=1", watcher(False), watcher(True), "random:aces=2"]
    Seating.of(lineup, 3, map(np.random.default_rng, range(4))).picks(batch)
    styles = Style(), Style(aces=2), Style(clubs=1), Style()
    assert seen[False] is None
    assert np.array_equal(seen[True], [[style.row for style in styles]] * 2)


def test_a_run_keeps_a_saved_populations_checkpoints_and_notices_an_edit():
    pytest.importorskip("sb3_contrib")
    from cascade_training import load_recipe, resume, train
    from cascade_training.algorithms.learner import Learner

    path = save_checkpoint("old/final.safetensors")
    pool = Population.generate([path, "greedy"], 30)
    pool.save("pool.toml")
    opponents = ["pool.toml", f"{path}:clubs=1", pool.split(0.5)[0]]
    settings = dict(steps=3000, rollout=1000, hidden=[8], eval_deals=2, opponents=opponents)
    train(load_recipe(**settings), "run", pause_at=1000)
    Learner(load_recipe(**settings), {"pool.toml": pool}).save("model.zip")
    Path(path).unlink()
    assert not resume("run", pause_at=2000).finished
    assert Learner.load("model.zip").league.fixed["pool.toml"].names == pool.names
    Path("pool.toml").write_text(Path("pool.toml").read_text().replace("greedy", "random"))
    with pytest.raises(InputError, match=r"pool\.toml has changed"):
        resume("run")


def test_a_view_takes_only_a_row_of_a_style_for_each_player():
    (batch := BatchEnv(2)).start(0)
    rows = [[Style(clubs=2).row.tolist()] * 4] * 2
    assert np.array_equal(batch.view(0).with_styles(rows).styles, rows)
    for wrong in [[Style()] * 4] * 2, rows[:1], np.ones((2, 4, 6)):
        with pytest.raises(InputError, match=r"shape \(2, 4, 18\)"):
            batch.view(0).with_styles(wrong)
