"""Populations as mixed strategies: their exploitability, payoff tables, and PSRO."""

import json
import runpy
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from arena_helpers import lowest, save_checkpoint
from cascade_env import Population, Rules, arena, load_policy
from cascade_env.arena import playing
from cascade_env.arena.gain import choose_guide, gains
from cascade_env.cli import main
from cascade_env.engine.batch import BatchEnv
from cascade_env.errors import InputError
from cascade_env.exact import nash_conv
from cascade_env.policies.population import members_of
from cascade_env.policies.seating import Roster, Seating
from exact_helpers import WithProbabilities, arbitrary, brute_force
from places import ROOT

DECK = "2C 3C KC 2D 3D 2H AH"
GAME = {"num_players": 3, "deck": "tiny", "deals": 200, "workers": 1}
POOL = "population:greedy*3+clubs+hearts*2"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def played(monkeypatch):
    """The table and the first deal of each block that is played."""
    blocks, play = [], playing.play_block

    def noting(block, *rest):
        blocks.append((block.table.name, block.first))
        return play(block, *rest)

    monkeypatch.setattr(playing, "play_block", noting)
    return blocks


def exploit(*words):
    run = CliRunner().invoke(main, ["exploit", *map(str, words), "--json"])
    assert run.exit_code == 0, run.output
    return json.loads(run.stdout)


@pytest.mark.parametrize("alike", [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("face_up", [False, True])
def test_a_mixture_agrees_with_brute_force_and_not_with_its_averaged_picks(alike, face_up):
    one, other = (arbitrary(seed, kind, scale=2) for seed, kind in enumerate(alike))
    pool, game = Population({one: 1, other: 3}), {"num_players": 2, "face_up": face_up}
    found = nash_conv(pool, DECK, **game)
    value, best = brute_force(pool, DECK, 2, face_up=face_up)
    assert (found.value, found.best_response_value) == pytest.approx((value, best), abs=1e-6)
    assert found.merged == all(alike)
    averaged = WithProbabilities(lambda v: one.probabilities(v) + 3 * other.probabilities(v))
    assert abs(nash_conv(averaged, DECK, **game).best_response_value - best) > 1e-4


def test_the_best_response_earns_its_value_against_seats_that_draw():
    found = nash_conv(POOL, "tiny")
    table = arena.play_table([found.best_response, POOL, POOL], deck="tiny", deals=5000, workers=1)
    share = table.entrants[0].win_share
    assert share.low < found.best_response_value < share.high
    assert found.value == pytest.approx(1 / 3)


def test_a_member_without_weight_counts_for_nothing():
    pool = Population({"greedy": 2, lowest: 0})
    assert nash_conv(pool, "tiny").nash_conv == nash_conv("greedy", "tiny").nash_conv
    bound = arena.exploit_by_search(pool, **GAME | {"deals": 5}, worlds=8)
    assert bound.win_share.mean > 1 / 3


def test_a_member_without_probabilities_is_named():
    pool = Population(["greedy", lowest])
    with pytest.raises(InputError, match="lowest has no probabilities"):
        nash_conv(pool, "tiny")
    with pytest.raises(InputError, match="lowest has no probabilities"):
        arena.exploit_by_search(pool, **GAME)


def test_the_search_finds_most_of_a_mixtures_exact_gain_and_no_more():
    Population(POOL).save("pool.toml")
    exact = exploit("pool.toml", "--exact", "--deck", "tiny")
    best = exact["best_response_value"]
    assert exact["nash_conv"] == pytest.approx(nash_conv(POOL, "tiny").nash_conv)
    game = "--players", 3, "--deck", "tiny", "--worlds", 64, "--workers", 1, "--deals", 250
    found = exploit("pool.toml", *game)
    bound, counted = found["lower_bound"], found["counted"]
    assert found["method"] == "search"
    assert 1 / 3 + 0.7 * (best - 1 / 3) < bound["low"] < best
    assert counted["low"] < bound["high"] and bound["low"] < counted["high"]


def test_the_estimator_finds_the_exact_gain_over_a_mixture():
    pool, rng, games = Population(POOL), np.random.default_rng(0), 20_000
    exact = nash_conv(pool, "tiny")
    roster, batch = Roster([exact.best_response, pool]), BatchEnv(games, 3, deck="tiny")
    lineup = roster.draw(np.tile([0, 1, 1], (games, 1)), rng.random)
    batch.start(0)
    Seating.by_seat(roster, lineup, dict.fromkeys(range(3), rng)).play_out(batch)
    found = gains(batch.position(), members_of(pool, ""), lineup - 1, 4, rng)
    error = found.std() / games**0.5
    assert found.mean() == pytest.approx(exact.best_response_value - 1 / 3, abs=4 * error)
    assert error < found.mean() / 20


def test_the_search_starts_from_the_strongest_member_and_knows_that_seats_draw_apart():
    pool = Population({"random": 5, "heuristic": 1, "greedy": 2})
    rules = Rules(3)
    assert choose_guide(members_of(pool, ""), rules) == 1
    table = playing.Matchup("", rules, 0, 1, 1, (0, 0), None, arena.blocks.Budget(8, 2, 1), guide=1)
    search = playing.searcher(table, pool)
    models = search._rivals.reader(rules).models
    assert search.policy is pool.policies[1] and models.alike == 0
    assert models.prior == pytest.approx([1 / 8, 5 / 8, 2 / 8])


@pytest.mark.slow
def test_a_mixture_with_a_member_that_has_no_probabilities_is_imitated():
    pytest.importorskip("sb3_contrib")
    Path("low.py").write_text("policy = lambda view, rng: view.action_mask.argmax(1)")
    game = "--players", 3, "--deck", "tiny", "--workers", 1, "--deals", 20, "--worlds", 16
    found = exploit("population:greedy+low.py", *game, "--watch", 300)
    assert found["method"] == "imitation" and found["lower_bound"]["win_share"] > 1 / 3


def test_every_seat_of_every_lineup_has_the_share_that_it_wins_at_that_table(played):
    names = ["greedy", "random", "clubs"]
    table = arena.payoffs(names, **GAME)
    assert len({name for name, _ in played}) == len(table.lineups) == 11
    assert table.win_share.shape == table.low.shape == table.high.shape == (3, 3, 3, 3)
    assert table.win_share.sum(axis=0) == pytest.approx(np.ones((3, 3, 3)))
    for seats in product(range(3), repeat=3):
        alone = arena.play_table([names[one] for one in seats], deck="tiny", deals=200, workers=1)
        shares = [(s.win_share.mean, s.win_share.low, s.win_share.high) for s in alone.entrants]
        found = [part[:, *seats] for part in (table.win_share, table.low, table.high)]
        assert np.transpose(found) == pytest.approx(np.array(shares))
    assert not np.allclose(table.win_share[0, 0, 1, 2], table.win_share[0, 0, 2, 1])


def test_a_table_is_read_back_and_shown():
    table = arena.payoffs(["greedy", POOL], **GAME)
    again = arena.load(json.loads(json.dumps(table.to_dict())))
    assert again == table and np.array_equal(again.win_share, table.win_share)
    assert "greedy, greedy" in str(table) and "greedy, greedy" in table.to_html()
    assert arena.payoffs(["greedy"], **GAME).win_share.ravel() == pytest.approx([1 / 3] * 3)


def test_openspiels_solvers_take_the_table():
    pytest.importorskip("pyspiel")
    from open_spiel.python.algorithms import projected_replicator_dynamics as dynamics
    from open_spiel.python.algorithms.regret_matching import regret_matching

    shares = arena.payoffs(["random", "heuristic"], **GAME).win_share
    solved = dynamics.projected_replicator_dynamics(shares, prd_iterations=300, prd_dt=1)
    for by_seat in solved, regret_matching(shares, iterations=300):
        assert np.min(by_seat, axis=0)[1] > 0.9


@pytest.mark.parametrize("place", [0, 2])
def test_an_added_entrant_plays_only_its_own_lineups(place, played, monkeypatch):
    entrants = ["greedy", "random"]
    arena.payoffs(entrants, **GAME)
    played.clear()
    entrants.insert(place, "clubs")
    table = arena.payoffs(entrants, **GAME)
    assert len(played) == 2 * (11 - 4) and all("clubs" in name for name, _ in played)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("other").resolve()))
    assert arena.payoffs(entrants, **GAME) == table


def test_policy_objects_are_kept_by_what_they_hold(played):
    bias = np.ones(52)
    own, net = WithProbabilities(lambda view: bias), load_policy(save_checkpoint("a.safetensors"))
    game = GAME | {"num_players": 4, "deck": None, "max_hand": 17, "deals": 101}
    arena.payoffs([own], **game), arena.payoffs([net], **game)
    played.clear()
    arena.payoffs([own], **game), arena.payoffs([net], **game)
    assert [first for _, first in played] == [0, 0]  # which are checks
    bias[0] += 1e-9  # too little for a check to notice
    played.clear()
    arena.payoffs([own], **game)
    assert [first for _, first in played] == [0, 100]


def test_two_objects_of_one_name_are_not_taken_for_each_other():
    one, other = arbitrary(0, True), arbitrary(1, True)
    first = arena.payoffs([one, "greedy"], **GAME).win_share
    second = arena.payoffs([other, "greedy"], **GAME).win_share
    both = arena.payoffs([other, one, "greedy"], **GAME).win_share
    assert np.array_equal(both[:, 1:, 1:, 1:], first) and not np.array_equal(first, second)
    assert np.array_equal(both[:, ::2, ::2, ::2], second)


def test_a_replaced_checkpoint_is_played_again():
    game, tables = GAME | {"deck": None, "deals": 20}, []
    for seed in 0, 1:
        tables.append(
            arena.payoffs([save_checkpoint("a.safetensors", (3,), seed), "random"], **game)
        )
    assert not np.array_equal(tables[0].win_share, tables[1].win_share)


def test_a_table_that_is_too_large_is_refused_with_its_size_before_anything_is_loaded():
    with pytest.raises(InputError, match="30 entrants at 4 players make 202,740 line-ups"):
        arena.payoffs(["no-such-policy"] * 30)
    with pytest.raises(InputError, match="Leave csv out"):
        arena.payoffs(["greedy"], csv="games.csv")


def test_the_recipe_seats_one_learner_among_its_opponents_by_their_weights_alone():
    pytest.importorskip("sb3_contrib")
    from cascade_training import load_recipe
    from cascade_training.rollout.league import League, load_opponents

    for opponents, weights in (["greedy", "random"], [3, 1]), ([POOL], []):
        recipe = load_recipe("best-response", opponents=opponents, opponent_weights=weights)
        recipe.check_used()
        assert (recipe.mixed_share, recipe.learners, recipe.snapshot_share) == (1, 1, 0)
        assert (recipe.margin[1], recipe.shaping[1], recipe.entropy[1]) == (0, 0, 0)
        league = League(recipe, load_opponents([*recipe.bots, *recipe.opponents], {}, [4]))
        league.record(np.array([[100, 100], [1, 99]])[:, : len(opponents)])
        assert league.odds() == pytest.approx([0.75, 0.25] if weights else [1])


def test_the_example_is_short():
    assert len((ROOT / "examples/psro.py").read_text().splitlines()) <= 60


@pytest.mark.slow
def test_psro_lowers_nash_conv(monkeypatch, capsys):
    pytest.importorskip("sb3_contrib"), pytest.importorskip("pyspiel")
    monkeypatch.setattr(sys, "argv", ["psro", "--iterations", "2", "--steps", "100000"])
    runpy.run_path(str(ROOT / "examples/psro.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    first, _, last = (float(line.split()[3].rstrip(",")) for line in lines)
    assert last < first / 2
