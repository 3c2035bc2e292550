"""Face-up picks, two players and shorter hands, in every part of the package."""

import csv
import dataclasses
import itertools
import json
import pickle

import numpy as np
import pytest
from click.testing import CliRunner

import cascade_env
import reference
from cascade_env import BatchEnv, Games, Rules, arena, load_policy, observation_sections
from cascade_env.agents.encoders import Encoding
from cascade_env.agents.features import encode_view
from cascade_env.cli import main
from cascade_env.errors import InputError
from cascade_env.records import Record
from cascade_env.search import Guided
from drivers import ADAPTERS, DRIVERS, Batch
from reference import DECK, Match

VARIANTS = [
    {"players": 2},
    {"players": 2, "face_up": True, "max_hand": 5},
    {"players": 3, "max_hand": 1},
    {"players": 4, "face_up": True},
    {"players": 5, "face_up": True, "max_hand": 3, "deck": DECK[::2]},
    {"players": 6, "face_up": True, "max_hand": 7},
]
every_variant = pytest.mark.parametrize("variant", VARIANTS, ids=str)


def batch_after(variant, turns, games=6, rounds=2, **options):
    game = {"num_players": variant["players"], **variant}
    del game["players"]
    batch, rng = BatchEnv(games, rounds=rounds, **game, **options), np.random.default_rng(0)
    batch.reset(seed=0)
    for _ in range(min(turns, batch.rules.length - 1)):
        batch.advance(batch.random_picks(rng))
    return batch


def play_on(batch):
    """Each turn that is left, before its picks."""
    rng = np.random.default_rng(1)
    while not batch.done:
        yield rng
        batch.advance(batch.random_picks(rng))


def test_the_rules_of_the_variants():
    assert (Rules(2).hand_size, Rules(2).kitty_size) == (17, 18)
    assert (Rules(4, max_hand=8).hand_size, Rules(4, max_hand=8).kitty_size) == (8, 20)
    larger = dataclasses.replace(Rules(2, max_hand=12, face_up=True), num_players=5)
    assert larger == Rules(5, max_hand=12, face_up=True) == Rules(**larger.options())
    assert larger.hand_size == 10
    assert cascade_env.score(["2D 3D", "4D 2H"]) == [10, -5]
    for bad in {"max_hand": 0}, {"max_hand": 18}, {"face_up": "false"}, {"num_players": 1}:
        with pytest.raises(InputError, match=next(iter(bad))):
            Rules(**bad)


@every_variant
@pytest.mark.parametrize("make", DRIVERS)
def test_every_interface_equals_the_reference(make, variant):
    match = Match.random(0, rounds=2, **variant)
    kinds = ["minimal", "memory", "history", "match", "choices"] if make is Batch else ["choices"]
    for kind in kinds:
        names = observation_sections(kind, face_up=match.face_up)
        driver = make(match, observation=kind, reward="margin")
        for at, seats in enumerate(driver.run()):
            for seat, seen in enumerate(seats):
                parts = match.sections(at, seat) | match.shown_sections(at, seat)
                parts |= match.face_up_sections(at, seat)
                assert seen.observation.tolist() == [x for name in names for x in parts[name]]
                assert seen.reward == pytest.approx(match.rewards(at, "margin")[seat])
        assert (driver.view().observe(kind)[0] == seats[0].observation).all()
    assert ("rival_piles" in names) == match.face_up


@pytest.mark.parametrize("options", [{"num_players": 2}, {"face_up": True, "max_hand": 4}])
def test_observations_and_states_lie_in_their_spaces(options):
    env = cascade_env.parallel_env(**options)
    observations, _ = env.reset(seed=0)
    assert env.observation_space("player_0").contains(observations["player_0"])
    assert env.state_space.contains(env.state())
    standard = cascade_env.parallel_env().observation_space("player_0")["observation"]
    assert standard.low[observation_sections()["num_players"]] == 3
    with pytest.raises(InputError, match="fixed"):
        env.face_up = False


@pytest.mark.parametrize("make", DRIVERS)
@pytest.mark.parametrize("players", [2, 4, 6])
def test_face_up_picks_leave_the_kitty_and_the_hands_to_come_hidden(make, players):
    match = Match.random(0, players, rounds=2, max_hand=7, face_up=True)
    kitty = reference.without(DECK, list(itertools.chain(*match.deals[1])))
    twin = match.swapped(1, match.deals[1][1][-1], kitty[0])
    options = {"render_mode": "ansi", "render_seat": 0} if make in ADAPTERS else {}
    one, other = (make(game, observation="history", **options) for game in (match, twin))
    assert one.reset()[0].frozen() == other.reset()[0].frozen()
    for _ in range(match.hand_size + players - 2):
        assert one.step()[0].frozen() == other.step()[0].frozen()
        assert one.view() == other.view()
    assert not options or one.render() == other.render()
    for search in Guided("heuristic", worlds=8), load_policy("heuristic"):
        assert len({search(d.view(), np.random.default_rng(0))[0] for d in (one, other)}) == 1
    assert one.step()[0].frozen() != other.step()[0].frozen()


def test_a_view_has_piles_only_if_they_are_face_up():
    batch = batch_after(VARIANTS[3], 16)
    view = batch.view(1)
    assert (view.piles == np.roll(batch.piles, -1, axis=1)).all()
    assert view.earlier(5) == batch_after(VARIANTS[3], 5).view(1)
    assert pickle.loads(pickle.dumps(view)) == view == dataclasses.replace(view)
    assert view[2:4].past_table_picks.any() and not view.without_past().past_table_picks.any()
    hidden = batch_after({"players": 4}, 16).view(1)
    assert not hasattr(hidden, "piles") and not hidden.table_picks.size
    with pytest.raises(InputError, match="face_up=True"):
        _ = hidden.piles
    swapped = view.table_picks[..., [0, 2, 1, 3]]
    with pytest.raises(InputError, match="cannot have happened"):
        cascade_env.sample_worlds(
            dataclasses.replace(view, table_picks=swapped), 1, np.random.default_rng(0)
        )


@every_variant
def test_sampled_worlds_give_the_same_view_and_differ_in_the_rest(variant):
    batch = batch_after(variant, 0, games=2)
    for rng in play_on(batch):
        view = batch.view(1)
        worlds = cascade_env.sample_worlds(view, 5, rng).position
        assert BatchEnv.from_position(worlds).view(0) == view[[0] * 5 + [1] * 5]
        assert batch.turn or len(set(worlds.hands[:5, 1].tolist())) > 1


@every_variant
def test_the_search_and_the_bots_play_and_its_worlds_agree_with_the_view(variant):
    from cascade_env.search.belief import Inference

    batch, search = batch_after(variant, 0, games=2), Guided("heuristic", worlds=4)
    bots = [load_policy(name) for name in ("random", "greedy", "spades", "heuristic")]
    for rng in play_on(batch):
        view = batch.view(0)
        assert all((view.hand >> policy(view, rng) & 1).all() for policy in [search, *bots])
        inference = Inference(view, search._reader(view), 8, np.arange(2))
        assert inference.worlds(np.arange(2), 3).batch.view(0) == view[[0, 0, 0, 1, 1, 1]]


def test_one_world_gives_a_belief_at_two_players():
    belief = Guided("heuristic", worlds=1).belief(batch_after(VARIANTS[0], 3).view(0))
    assert np.allclose(belief.models.sum(-1), 1)


def test_seeing_the_picks_sharpens_a_belief():
    found = []
    for face_up in False, True:
        batch, rng = BatchEnv(16, face_up=face_up), np.random.default_rng(0)
        batch.start(0)
        policies = list(map(load_policy, ["random", "spades", "clubs", "greedy"]))
        for _ in range(4):
            batch.advance(np.stack([p(batch.view(s), rng) for s, p in enumerate(policies)], 1))
        belief = Guided("heuristic", worlds=16).belief(batch.view(0))
        found.append(belief.models[:, 0, belief.names.index("spades")].mean())
    assert found[1] > 1.2 * found[0]
    assert (belief.piles @ (1 << np.arange(52)) == batch.piles[:, 1:]).all()


@pytest.mark.parametrize("name", ["ppo-v1", "search", "adaptive-v1", "train-v2"])
def test_pinned_players_say_what_they_cannot_play(name):
    with pytest.raises(InputError, match="players"):
        arena.play_table([name, "random"], deals=1)
    if name != "search":
        with pytest.raises(InputError, match="hands of 13 cards, not 8"):
            arena.play_table([name, *["random"] * 3], deals=1, max_hand=8)


def test_a_face_down_network_plays_a_face_up_table_as_it_plays_any():
    agent = load_policy("ppo-v1")
    views = (batch_after({"players": 4, "face_up": up}, 17).view(2) for up in (False, True))
    assert np.array_equal(*map(agent.probabilities, views))


@pytest.mark.parametrize("encoder", ["kinds", "cards", "raw"])
@pytest.mark.parametrize("kind", ["minimal", "match"])
def test_encoders_add_the_piles_to_the_same_features(encoder, kind):
    view = batch_after(VARIANTS[3], 17).view(0)
    blind, sees = (encode_view(Encoding(encoder, kind, face_up=up), view) for up in (False, True))
    columns = cascade_env.feature_sections(encoder, kind, face_up=True)["rival_piles"]
    assert np.array_equal(sees.features[:, : columns.start], blind.features)
    counts = np.bitwise_count(view.piles[:, 1:, None] & sees.choices[:, None])
    scale = np.where(np.bitwise_count(sees.choices[:, None]) > 1, 3, 1)
    piles = sees.features[:, columns].reshape(len(view), 5, -1)
    assert np.allclose(piles[:, :3] * scale, counts) and not piles[:, 3:].any()


@every_variant
def test_files_keep_the_variant(variant, tmp_path):
    rules = batch_after(variant, 0).rules
    game = {"rounds": 2, "deck": rules.deck, **rules.variant}
    cascade_env.collect(["greedy"] * rules.num_players, 2, out=tmp_path / "g", **game)
    games = Games.load(tmp_path / "g")
    Record.from_batch(BatchEnv.from_position(games.position)).save(tmp_path / "r.json")
    record = Record.load(tmp_path / "r.json")
    assert games.rules == record.rules == rules and record.to_dict()["format_version"] == 2
    (steps,) = games[0].batches(1000, observation="match", shuffle=False)
    for at in range(rules.length):
        live = record.replay(at + 1, observation="match").observe()[0][0]
        assert (steps.next_observation[at :: rules.length] == live).all()


def test_the_arena_states_the_variant_in_every_form(tmp_path):
    words = "arena heuristic greedy --players 2 --max-hand 6 --face-up --deals 20 --json"
    printed = CliRunner().invoke(main, [*words.split(), "--csv", str(tmp_path / "g.csv")]).stdout
    found = arena.load(json.loads(printed))
    assert found.setup.variant == {"max_hand": 6, "face_up": True}
    assert "Picks face up." in str(found) and "Hands of at most 6 cards." in str(found)
    again = CliRunner().invoke(main, [*found.setup.command.split()[1:], "--json"])
    assert again.stdout == printed
    with (tmp_path / "g.csv").open() as file:
        assert {(row["max_hand"], row["face_up"]) for row in csv.DictReader(file)} == {
            ("6", "True")
        }
    bots = arena.benchmark("greedy", num_players=2, deals=2, workers=1)
    assert "players" in bots.changed and len(bots.alone) == 8
    for version in 1, 2:
        with pytest.raises(InputError, match="no variants"):
            arena.benchmark("greedy", version=version, face_up=True)


def test_a_search_bound_in_a_variant_is_unbiased_and_reads_back():
    game = {"num_players": 2, "max_hand": 5, "face_up": True}
    bound = arena.exploit_by_search("greedy", deals=150, worlds=16, workers=1, **game)
    assert bound.win_share.low > 0.5
    assert bound.counted.low < bound.win_share.high and bound.win_share.low < bound.counted.high
    assert arena.load(bound.to_dict()).rules == Rules(**game)


def test_play_shows_the_piles_and_the_replay_opens(tmp_path):
    words = f"play --players 2 --max-hand 2 --face-up --seed 0 --record {tmp_path}/r.json"
    keys = "\n".join(["rules", "seen", "hint", *DECK, *DECK])
    result = CliRunner().invoke(main, words, input=keys)
    assert result.exit_code == 0 and "Game over" in result.stdout
    assert "Pile of heuristic" in result.stdout and "face down" not in result.stdout
    assert CliRunner().invoke(main, f"replay {tmp_path}/r.json").exit_code == 0
