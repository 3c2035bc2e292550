"""Exact best responses, NashConv and CFR."""

import functools
import itertools
import json
import math
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from cascade_env import BatchEnv, Rules, View, load_policy
from cascade_env.cli import main
from cascade_env.errors import InputError, PolicyError, StateError
from cascade_env.exact import cfr, nash_conv, size
from cascade_env.exact.plays import list_plays
from cascade_env.exact.tree import Tree
from cascade_env.game.cards import KIND_OF, card_set
from cascade_env.game.decks import DECKS, SOLVED
from cascade_env.policies.seating import Seating
from exact_helpers import WithProbabilities, arbitrary, brute_force, lowest_of_any_kind
from places import ROOT

NINE = "2D 3D 4D 2H 3H 2S 3S KC AC"
SEVEN = "2D 3D 2H 3H 2S 3S KC"


@functools.cache
def solved(deck, iterations):
    return cfr(deck, iterations=iterations)


def test_named_decks_never_change():
    assert Rules(3, deck="tiny").deck == (0, 1, 2, 3, 11, 12, 13, 14, 26, 27)
    assert Rules(3, deck=" Small ").deck == (0, 1, 2, 11, 13, 14, 15, 26, 27, 39, 40, 41)
    assert Rules(2, deck="duel").deck == (0, 1, 2, 13, 14, 26, 27, 39, 40)
    assert Rules(4, deck="medium").deck_set == 0x107E03C83F81F


@pytest.mark.parametrize("name", SOLVED)
def test_the_page_lists_the_decks_as_they_are(name):
    rules = Rules(SOLVED[name], deck=name)
    plays = [size.count_plays(rules, merged) for merged in (False, True)]
    figures = (
        rules.num_players,
        rules.hand_size,
        rules.kitty_size,
        *plays,
        Tree(rules, merged=True).num_states,
    )
    row = f"| `{name}` | {DECKS[name]} | {' | '.join(f'{n:,}' for n in figures)} |"
    assert row in (ROOT / "docs/small-games.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", SOLVED)
def test_named_decks_can_be_solved_without_merging(name):
    rules = Rules(SOLVED[name], deck=name)
    size.check_size(rules, size.MAX_CFR_PLAYS)
    assert size.count_plays(rules, merged=False) <= size.MAX_PLAYS


@pytest.mark.parametrize(
    ("policy", "merged", "reward"),
    [
        (arbitrary(0, alike=True), True, "win"),
        (arbitrary(1, alike=False), False, "win"),
        (arbitrary(2, alike=True), True, "margin"),
        (lowest_of_any_kind(), False, "win"),
        (load_policy("greedy"), True, "score"),
    ],
)
def test_two_choices_agree_with_brute_force(policy, merged, reward):
    result = nash_conv(policy, NINE, reward=reward)
    value, best = brute_force(policy, NINE, reward=reward)
    assert result.merged == merged
    assert (result.value, result.best_response_value) == pytest.approx((value, best), abs=1e-9)
    assert result.nash_conv == pytest.approx(3 * (best - value), abs=1e-9)
    assert result.nash_conv > 0.1


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    deck=st.sets(
        st.sampled_from([0, 1, 11, 12, 13, 14, 15, 26, 27, 39, 40, 41]), min_size=6, max_size=8
    ),
    players=st.integers(3, 4),
    reward=st.sampled_from(["win", "score", "margin"]),
    seed=st.integers(0, 99),
    alike=st.booleans(),
)
def test_any_small_game_agrees_with_brute_force(deck, players, reward, seed, alike):
    policy = arbitrary(seed, alike)
    result = nash_conv(policy, deck, num_players=players, reward=reward)
    expected = brute_force(policy, deck, players, reward, seat=seed % players)
    assert (result.value, result.best_response_value) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("alike", [False, True])
@pytest.mark.parametrize(
    ("players", "deck", "variant"),
    [
        (2, NINE, {}),
        (2, NINE, {"face_up": True}),
        (2, NINE, {"face_up": True, "max_hand": 3}),
        (3, NINE, {"face_up": True}),
        (3, NINE, {"max_hand": 2, "face_up": True}),
    ],
)
def test_variants_agree_with_brute_force(players, deck, variant, alike):
    policy, rules = arbitrary(5, alike), Rules(players, deck=deck, **variant)
    result = nash_conv(policy, deck, num_players=players, **variant)
    expected = brute_force(policy, deck, players, **variant)
    assert (result.value, result.best_response_value) == pytest.approx(expected, abs=1e-9)
    assert result.merged == alike
    assert size.count_states(rules) == Tree(rules, merged=False).num_states


@pytest.mark.parametrize("face_up", [False, True])
def test_cfr_reaches_an_equilibrium_at_two_players(face_up):
    policy = cfr("duel", face_up=face_up)
    assert nash_conv(policy, "duel", face_up=face_up).nash_conv < 0.005
    assert nash_conv("heuristic", "duel", face_up=face_up).nash_conv > 0.05
    policy.check_rules(Rules(2, deck="duel", face_up=True))
    with pytest.raises(InputError, match="was solved for 2 players"):
        policy.check_rules(Rules(2, deck="duel", max_hand=4 if face_up else 3))


def test_the_medium_game_is_too_large_to_solve():
    with pytest.raises(InputError, match="too large"):
        nash_conv("random", "medium", num_players=4)


def test_one_unequal_state_prevents_merging():
    first, second = card_set("2D 2H KC"), card_set("2S 3S")

    def weights(view):
        out = np.ones((len(view), 52))
        if view.turn == 1:
            odd = (view.hands == [first, second]).all(axis=1) & (view.picks[:, 0] == 11)
            out[odd, 39] = 1.001
        return out

    assert nash_conv("random", NINE).merged
    assert not nash_conv(WithProbabilities(weights), NINE).merged


def test_merging_tolerates_single_precision():
    exact = arbitrary(3, alike=True)
    jitter = 1 + 1e-7 * np.random.default_rng(0).normal(size=52)
    result = nash_conv(WithProbabilities(lambda view: exact.weights(view) * jitter), NINE)
    assert result.merged
    assert result.nash_conv == pytest.approx(nash_conv(exact, NINE).nash_conv, abs=1e-6)


@pytest.mark.parametrize(
    ("policy", "deck"), [("greedy", "small"), (arbitrary(4, alike=False), "tiny")]
)
def test_the_best_response_earns_its_value_in_the_engine(policy, deck):
    result, others = nash_conv(policy, deck), load_policy(policy)
    batch = BatchEnv(20_000, 3, deck=deck)
    batch.start(0)
    rng = np.random.default_rng(0)
    Seating.of([others, others, result.best_response], batch.num_games, [rng] * 3).play_out(batch)
    top = batch.scores == batch.scores.max(axis=1, keepdims=True)
    shares = top[:, 2] / top.sum(axis=1)
    error = shares.std() / math.sqrt(len(shares))
    assert result.value == pytest.approx(1 / 3, abs=1e-12)
    assert shares.mean() == pytest.approx(result.best_response_value, abs=4 * error)


@pytest.mark.parametrize(("deck", "players"), [(SEVEN, 3), (NINE, 3), (NINE, 4), (SEVEN, 6)])
@pytest.mark.parametrize("merged", [False, True])
def test_counted_sizes_are_the_real_ones(deck, players, merged):
    rules = Rules(players, deck=deck)
    labels = KIND_OF[list(rules.deck)].tolist() if merged else rules.deck
    orders = set(itertools.permutations(labels, players * rules.hand_size))
    assert size.count_plays(rules, merged) == len(orders)
    tree = Tree(rules, merged)
    blocks = list_plays(tree, "win", np.ones(tree.num_sequences, bool))
    assert sum(plays.covered for plays in blocks) == pytest.approx(1)
    if not merged and rules.hand_size > 1:
        assert tree.num_states == size.count_states(rules)


def test_no_admitted_game_brings_a_hand_back_to_a_choice():
    for players in range(3, 7):
        assert (
            size.count_states(Rules(players, deck=range(players * (players + 2)))) > size.MAX_STATES
        )


@pytest.mark.parametrize("players", range(3, 7))
def test_the_full_game_is_refused_with_its_size_before_the_policy_is_asked(players):
    with pytest.raises(InputError, match=r"too large.*about \d\.\de\+4\d terminal.*tiny.*small"):
        nash_conv(WithProbabilities(None), None, num_players=players)
    with pytest.raises(InputError, match="too large"):
        cfr(None, num_players=players)


def test_a_game_too_large_without_merging_is_refused_only_for_a_policy_that_needs_that(monkeypatch):
    monkeypatch.setattr(size, "MAX_PLAYS", 100_000)
    assert nash_conv("greedy", NINE).merged
    with pytest.raises(InputError, match=r"tells numbered cards.*apart.*362,880"):
        nash_conv(lowest_of_any_kind(), NINE)


def test_a_policy_without_probabilities_is_refused():
    with pytest.raises(InputError, match=r"has no probabilities\(view\)"):
        nash_conv(lambda view, rng: view.action_mask.argmax(axis=1), "tiny")


def test_a_policy_for_another_game_is_refused():
    with pytest.raises(InputError, match="was solved for 3 players"):
        nash_conv(solved("tiny", 300), NINE)


def uniform(view):
    return view.action_mask / view.action_mask.sum(axis=1, keepdims=True)


def negative(view):
    chances = uniform(view)
    chances[:, 50:] = [-0.5, 0.5]
    return chances


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda view: 1 / 0, "raised ZeroDivisionError"),
        (lambda view: None, "shape"),
        (lambda view: "yes", "shape"),
        (lambda view: uniform(view)[:, :20], "shape"),
        (lambda view: view.action_mask, "sum to 1"),
        (lambda view: uniform(view) * np.nan, "sum to 1"),
        (lambda view: np.full((len(view), 52), 1 / 52), "not in the last hand"),
        (negative, "at least 0"),
    ],
)
def test_bad_probabilities_are_named(answer, message):
    policy = WithProbabilities(None)
    policy.name, policy.probabilities = "mine", answer
    with pytest.raises(PolicyError, match=f"mine.*{message}"):
        nash_conv(policy, SEVEN)


def test_a_policy_that_writes_into_its_view_harms_nothing():
    def scribble(view):
        chances = uniform(view)
        view.hands[:] = view.picks[:] = 0
        return chances

    policy = WithProbabilities(None)
    policy.probabilities = scribble
    assert nash_conv(policy, NINE).nash_conv == nash_conv("random", NINE).nash_conv


@pytest.mark.parametrize(
    "call",
    [
        lambda: nash_conv("greedy", "huge"),
        lambda: nash_conv("greedy", "tiny", reward="points"),
        lambda: nash_conv("greedy", "tiny", num_players=1),
        lambda: cfr("tiny", iterations=0),
        lambda: cfr("tiny", reward="points"),
    ],
)
def test_bad_options(call):
    with pytest.raises(InputError):
        call()


def test_cfr_starts_uniform_and_improves():
    gaps = [nash_conv(solved("tiny", steps), "tiny").nash_conv for steps in (1, 20, 300)]
    assert gaps[0] > 1 > 0.1 > gaps[1] > 0.002 > gaps[2] > 0


def test_cfr_follows_its_reward():
    by_score = cfr("tiny", reward="score", iterations=300)
    by_win = solved("tiny", 300)
    gaps = [nash_conv(p, "tiny", reward="score").nash_conv for p in (by_score, by_win)]
    assert gaps[0] < 0.01 < gaps[1]


def test_cfr_is_an_ordinary_policy_in_matches_and_after_pickling():
    policy = solved("tiny", 300)
    twin = pickle.loads(pickle.dumps(policy))
    batch, rng = BatchEnv(200, 3, deck="tiny", rounds=2), np.random.default_rng(0)
    batch.start(0)
    while not batch.done:
        view = batch.view(1)
        chances = policy.probabilities(view)
        assert chances.sum(axis=1) == pytest.approx(1)
        assert not chances[view.action_mask == 0].any()
        assert np.array_equal(twin.probabilities(view), chances)
        picks = batch.random_picks(rng)
        picks[:, 0] = policy(batch.view(0), rng)
        batch.advance(picks)
    with pytest.raises(StateError):
        policy.probabilities(batch.view(0))


@pytest.mark.parametrize(
    ("hands", "picks"),
    [
        ([card_set("2C 3C AS")], []),
        ([card_set("2C")], []),
        ([-1], []),
        ([card_set("2C 3C KC"), card_set("KC AC")], [0]),
        ([card_set("2C 3C KC"), card_set("2D 3D")], [12]),
        ([card_set("2C 3C KC"), card_set("2D 3D")], [999]),
    ],
)
def test_an_impossible_view_is_refused(hands, picks):
    view = View.first_round(Rules(3, deck="tiny"), [hands], [picks])
    with pytest.raises(InputError, match=r"cannot occur|no card set: -1"):
        solved("tiny", 300).probabilities(view)


def test_the_command_prints_the_same_figures_as_text_and_json():
    result, line = nash_conv("greedy", "tiny"), "exploit greedy --exact --deck tiny"
    report = json.loads(CliRunner().invoke(main, f"{line} --json").stdout)
    assert report["nash_conv"] == result.nash_conv
    assert report["best_response_value"] == result.best_response_value
    assert Rules(**report["rules"]) == Rules(3, deck="tiny")
    answer, details = (CliRunner().invoke(main, line + end).stdout for end in ("", " --details"))
    assert f"{result.nash_conv:.4f}" in answer and f"Repeat with: cascade {line}" in answer
    assert f"{result.terminal_histories:,} terminal histories" in details


@pytest.mark.parametrize(
    ("players", "deck", "rounds", "message"),
    [
        (4, None, 1, "52 cards.*too large"),
        (None, None, 2, "12 cards, 2 rounds.*too large"),
        (6, None, 100, r"about \d\.\de\+\d{4} terminal"),
        (None, SEVEN, 2, "Only single rounds"),
    ],
)
def test_the_command_refuses_what_it_cannot_solve(players, deck, rounds, message):
    flags = (
        ["--rounds", rounds]
        + ["--players", players] * bool(players)
        + ["--deck", deck] * bool(deck)
    )
    result = CliRunner().invoke(main, ["exploit", "greedy", "--exact", *map(str, flags)])
    assert result.exit_code == 1 and re.search(message, result.stderr)


def test_the_flag_reaches_the_solver_and_refuses_search():
    result = CliRunner().invoke(main, ["exploit", "random", "--exact", "--deck", "tiny", "--json"])
    assert json.loads(result.stdout)["nash_conv"] == nash_conv("random", "tiny").nash_conv
    result = CliRunner().invoke(main, ["exploit", "search", "--exact"])
    assert result.exit_code == 1
    assert "search has no probabilities" in result.stderr


def test_solving_needs_neither_openspiel_nor_torch():
    code = (
        "import sys; sys.modules.update(torch=None, pyspiel=None, open_spiel=None)\n"
        "from cascade_env.exact import nash_conv\n"
        "print(nash_conv('greedy', 'tiny').nash_conv)"
    )
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert float(out.stdout) == nash_conv("greedy", "tiny").nash_conv
