"""Populations: how they are named and drawn, and that they sit wherever opponents do."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest

import cascade_env
from arena_helpers import Named, highest, lowest, save_checkpoint
from cascade_env import Population, Spec, arena, load_policy
from cascade_env.errors import InputError, StateError
from cascade_env.integrations import with_opponents
from cascade_env.records import Record
from cascade_env.search import Guided

POOL = Population({lowest: 1, highest: 3, "random": 0})


def who_played(record):
    """Each seat's index in `POOL`, told from whether its first pick was its lowest card."""
    deal, picks = record.deals[0], record.picks[0][0]
    return [int(card != min(hand)) for hand, card in zip(deal, picks, strict=True)]


def test_the_forms_name_the_same_members():
    given = Population({"greedy": 1, "mine=ppo-v0:argmax": 3})
    typed = Population("Population: greedy + mine=ppo-v0:argmax * 3")
    for pool in given, typed, Population(given), Population(Spec.parse(given).text):
        assert (pool.names, pool.weights) == (("greedy", "mine"), (0.25, 0.75))
    assert Population(["greedy", "greedy"]).names == ("greedy", "greedy#2")


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({}, "1 to 100,000 members"),
        (["greedy"] * 100_001, "1 to 100,000 members"),
        ("trian-v1", "Did you mean 'train-v1'"),
        (3, "dict of policies"),
        ({"gredy": 1}, "Did you mean 'greedy'"),
        ({"greedy": 0}, "Every weight"),
        *(({"greedy": bad}, "weight of greedy") for bad in (-1, np.nan, 1e308, "2", True, None)),
        ("population:greedy*many", "weight of greedy"),
        (["greedy", "train-v1"], "a population itself"),
    ],
)
def test_bad_members_are_refused(members, message):
    with pytest.raises(InputError, match=message):
        Population(members)


def test_it_is_refused_where_one_policy_is_needed_or_a_member_cannot_play(tmp_path):
    with pytest.raises(InputError, match="Name a member, such as greedy"):
        cascade_env.load_policy("population:greedy+random")
    pool = Population(["greedy", save_checkpoint(tmp_path / "four.safetensors")])
    with pytest.raises(InputError, match="4 players, not 5"):
        gymnasium.make("Cascade-v0", num_players=5, opponents=pool)


def test_a_vector_env_draws_by_weight_for_each_seat_and_match():
    envs = gymnasium.make_vec("Cascade-v0", 2000, opponents=POOL, deck="small")
    with pytest.raises(StateError):
        envs.lineup()
    masks = envs.reset(seed=0)[0]["action_mask"]
    first = envs.lineup()
    assert envs.lineup_names == ("lowest", "highest", "random")
    assert (first[:, 0] == -1).all() and first.max() == 1
    assert first[:, 1:].mean(axis=0) == pytest.approx([0.75] * 3, abs=0.04)
    assert abs(np.corrcoef(first[:, 1], first[:, 2])[0, 1]) < 0.1
    for _ in range(3):
        masks = envs.step(masks.argmax(axis=1))[0]["action_mask"]
        assert np.array_equal(envs.lineup(), first)
    assert [who_played(envs.record(game))[1:] for game in range(50)] == first[:50, 1:].tolist()
    envs.step(masks.argmax(axis=1))
    assert not np.array_equal(envs.lineup(), first)
    envs.reset(seed=0)
    assert np.array_equal(envs.lineup(), first)


@pytest.mark.parametrize("opponents", [POOL, [POOL, POOL, POOL]])
def test_one_table_is_the_vector_envs_first_and_its_copies_play_on_alike(opponents):
    env = gymnasium.make("Cascade-v0", opponents=opponents)
    envs = gymnasium.make_vec("Cascade-v0", 5, opponents=opponents)
    env.reset(seed=3), envs.reset(seed=3)
    for twin in env, copy.deepcopy(env), pickle.loads(pickle.dumps(env)):
        twin.reset()
        lineup = twin.lineup()
        twin.step(twin.action_masks().argmax())
        names = [twin.lineup_names[who] for who in lineup[1:]]
        assert names == list(twin.record().players[1:])
        assert names == [POOL.names[who] for who in who_played(twin.record())[1:]]
        assert np.array_equal(lineup, env.lineup())
    envs.reset()
    assert np.array_equal(envs.lineup()[0], env.lineup())


def test_nothing_but_their_picks_tells_the_learner_who_sits_where():
    def channels(weights):
        pool = Population(dict(zip([Named("a"), Named("b")], weights, strict=True)))
        options = {"rounds": 2, "observation": "match", "render_mode": "ansi", "render_seat": 0}
        env = gymnasium.make("Cascade-v0", opponents=pool, **options)
        seen = [env.reset(seed=0)]
        seen += [(env.step(env.action_masks().argmax()), env.render()) for _ in range(26)]
        return pickle.dumps(seen), env.lineup().tolist()

    (one, first), (other, second) = channels([1, 0]), channels([0, 1])
    assert one == other and first != second


@pytest.mark.parametrize("make", [cascade_env.env, cascade_env.parallel_env])
@pytest.mark.parametrize(("opponents", "agents"), [(POOL, 1), ([POOL, POOL], 2)])
def test_with_opponents_draws_from_the_seed(make, opponents, agents):
    env, lineups = with_opponents(make(), opponents), []
    assert len(env.possible_agents) == agents
    for seed in [0, *[None] * 7] * 2:
        env.reset(seed=seed)
        cards = {agent: env.view(agent).action_mask.argmax() for agent in env.agents}
        for action in cards.values() if make is cascade_env.env else [cards]:
            env.step(action)
        lineups.append(env.lineup().tolist())
        assert lineups[-1] == [-1] * agents + who_played(env.record())[agents:]
    assert lineups[:8] == lineups[8:] and len(set(map(tuple, lineups))) > 1


def test_the_arena_keeps_a_deals_line_up_through_its_rotations_for_any_entrant(tmp_path):
    def lineups(entrant):
        folder = tmp_path / entrant[:6]
        options = {"deals": 12, "deck": "small", "records": folder, "record_deals": 12}
        arena.play_table([entrant, POOL, POOL], workers=1, **options)
        found = []
        for deal in range(12):
            records = [Record.load(path) for path in sorted(folder.glob(f"*-deal{deal}-*"))]
            turned = {tuple(np.roll(r.players, -shift)[1:]) for shift, r in enumerate(records)}
            assert turned == {tuple(POOL.names[who] for who in who_played(records[0])[1:])}
            found += turned
        return found

    assert lineups("greedy") == lineups("search:samples=1")  # whose blocks have another size
    assert len(set(lineups("random"))) > 2


def test_the_arena_hashes_members_and_plays_them_in_workers(tmp_path):
    path = save_checkpoint(tmp_path / "member.safetensors")
    pool = Population({path: 2, "random": 1})
    one, two = (arena.cross_play(["greedy", pool], deals=101, workers=n) for n in (1, 2))
    assert one.to_dict() == two.to_dict()
    assert list(one.setup.entrants[1].sha256) == [path]
    assert f"population:{path}*2+random" in one.setup.command


def test_a_search_can_be_told_a_population(view):
    told = Guided("greedy", Population({"hearts": 1, "spades": 3, "clubs": 0}), worlds=4)
    assert told.belief(view).names == ("greedy", "hearts", "spades")
    typed = cascade_env.load_policy("guided:rivals=train-v1:worlds=2:greedy")
    assert typed.belief(view[0]).names[1:] == Population("train-v1").names


def test_one_base_needs_no_list():
    for base in "greedy", load_policy("greedy"), Spec.parse("greedy"):
        assert Population.generate(base, 3).names == Population.generate([base], 3).names
