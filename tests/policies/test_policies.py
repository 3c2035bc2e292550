import sys
import textwrap

import numpy as np
import pytest

import cascade_env
import reference
from cascade_env import BatchEnv, from_function, load_policy
from cascade_env.errors import InputError, MissingExtraError, PolicyError, StateError
from cascade_env.policies.seating import ask
from drivers import lowest_card
from reference import DECK, TABLE_SIZES

SOURCE = """
def lowest(view, rng):
    return view.action_mask.argmax(axis=1)

class Lowest:
    def __call__(self, view, rng):
        return lowest(view, rng)

class NeedsArguments:
    def __init__(self, weights): ...

class group:
    member = Lowest()

number = 3
"""


@pytest.mark.parametrize("spec", ["greedy", "search", "ppo-v1", "ppo-v1:clubs=2", "adaptive-v1"])
def test_an_observation_in_place_of_a_view_is_refused(spec):
    observations, _ = cascade_env.parallel_env().reset(seed=0)
    with pytest.raises(InputError, match=r"env\.view\(agent\)"):
        load_policy(spec)(observations["player_0"], np.random.default_rng(0))


def after(turns, games=6, players=4):
    batch, rng = BatchEnv(games, players), np.random.default_rng(0)
    batch.reset(seed=0)
    for _ in range(turns):
        batch.step(batch.random_picks(rng))
    return batch


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    """A current folder that holds a user's modules."""
    (tmp_path / "my_bots.py").write_text(SOURCE)
    (tmp_path / "broken.py").write_text("raise KeyError('oops')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("my_bots", None)


@pytest.mark.parametrize("players", TABLE_SIZES)
def test_greedy_spreads_its_picks_over_the_largest_immediate_gains(players):
    def own_points(pile):
        points = reference.breakdown([pile, [], []])[0]
        return sum(points.values()) - points["diamonds"]

    for turn in range(0, 52 // players, 2):
        view = after(turn, 10, players).view(1)
        for game, chances in enumerate(load_policy("greedy").probabilities(view)):
            pile = [DECK[card] for card in view.picks[game]]
            hand = [DECK[card] for card in np.flatnonzero(view.action_mask[game])]
            most = max(own_points([*pile, card]) for card in hand)
            best = [card for card in hand if own_points([*pile, card]) == most]
            assert (chances * len(best)).tolist() == pytest.approx(reference.plane(best))


@pytest.mark.parametrize("name", ["random", "greedy"])
def test_picks_follow_the_probabilities(name):
    policy, view = load_policy(name), after(2).view(0)
    for game in range(len(view)):
        picks = policy(view[[game] * 10_000], np.random.default_rng(game))
        chances = policy.probabilities(view)[game]
        assert chances[picks].all()
        np.testing.assert_allclose(np.bincount(picks, minlength=52) / 10_000, chances, atol=0.02)


@pytest.mark.parametrize("policy", ["random", "greedy", from_function(lambda view, rng: 0)])
def test_there_is_no_pick_after_the_end(policy):
    with pytest.raises(StateError, match="over"):
        load_policy(policy)(after(13).view(0), np.random.default_rng(0))


def test_names_in_any_case_and_policies_as_they_are():
    assert type(load_policy(" Greedy ")) is type(load_policy("greedy"))
    assert load_policy(lowest_card) is lowest_card


@pytest.mark.parametrize(
    "spec",
    [
        "my_bots:lowest",
        "my_bots:Lowest",
        "my_bots:group.member",
        "my_bots.py:lowest",
        "{folder}/my_bots.py:Lowest",
    ],
)
def test_a_users_own_code(spec, own_code):
    view = after(1).view(0)
    picks = load_policy(spec.format(folder=own_code))(view, np.random.default_rng(0))
    assert np.array_equal(picks, view.action_mask.argmax(axis=1))


def test_an_edited_file_is_read_again(own_code):
    load_policy("my_bots.py:lowest")
    (own_code / "my_bots.py").write_text("def lowest(view, rng): return 'edited'")
    assert load_policy("my_bots.py:lowest")(None, None) == "edited"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("gready", "Unknown policy 'gready'. Did you mean 'greedy'"),
        ("", "Unknown policy"),
        ("train-v2-017:argmax", "no shipped agent or checkpoint, and only those take :argmax"),
        (7, "a name, a path or a callable"),
        ("greedy:samples=3", "takes no options"),
        ("no_such_module:act", "No module named 'no_such_module'"),
        ("missing.py:act", "missing.py:act: there is no file .*missing.py"),
        ("broken.py:act", "KeyError: 'oops'"),
        ("my_bots:lowets", "Did you mean 'lowest'"),
        ("my_bots:number", "is 3, not a policy"),
        ("my_bots:NeedsArguments", "Name an instance"),
        ("my_bots.py", "my_bots.py has no attribute 'policy'"),
        ("missing.py", "There is no file missing.py"),
        ("missing.safetensors", "missing.safetensors"),
        (".", "is a folder"),
    ],
)
def test_specs_that_name_no_policy(spec, message, own_code):
    with pytest.raises(InputError, match=message):
        load_policy(spec)


def test_a_missing_train_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sb3_contrib", None)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[train\]"'):
        load_policy("sb3:model.zip")


@pytest.mark.parametrize("spell", [int, cascade_env.card_name])
def test_from_function_sees_one_game_at_a_time(spell):
    @from_function
    def lowest(view, rng):
        (mask,) = view.action_mask
        return spell(mask.argmax())

    view = after(3).view(2)
    assert np.array_equal(lowest(view, np.random.default_rng(0)), lowest_card(view, None))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda cards: cards[:1], r"shape \(6,\)"),
        (lambda cards: cards * 1.0, "float64"),
        (lambda cards: None, "not None"),
        (lambda cards: cards + 64, "not in its hand"),
        (lambda cards: cards - 64, "not in its hand"),
        (lambda cards: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_a_wrong_answer_names_the_policy_and_turn(answer, message):
    def policy(view, rng):
        return answer(lowest_card(view, rng))

    with pytest.raises(PolicyError, match=f"Policy mine .*{message}.*turn 2, seat 1"):
        ask(policy, "mine", after(2), 1, np.random.default_rng(0))


def test_the_error_reproduces_the_position_that_failed():
    batch = after(5)
    troubled = batch.view(3)[4]

    def policy(view, rng):
        assert troubled.hand[0] not in view.hand
        return lowest_card(view, rng)

    with pytest.raises(PolicyError) as caught:
        ask(policy, "mine", batch, 3, np.random.default_rng(0))
    namespace = {"cascade_env": cascade_env}
    exec(textwrap.dedent(str(caught.value).partition("position:\n")[2]), namespace)
    assert namespace["view"] == troubled


def test_a_policy_cannot_widen_its_hand_by_writing_into_the_view():
    def forger(view, rng):
        outside = view.action_mask.argmin(axis=1)
        view.hands[:] = 2**52 - 1
        return outside

    with pytest.raises(PolicyError, match="not in its hand"):
        ask(forger, "forger", after(0), 0, np.random.default_rng(0))


@pytest.mark.parametrize("name", ["random", "heuristic", "search", "clubs", "ppo", "guided:ppo"])
def test_nobody_picks_from_an_empty_hand(name):
    view = cascade_env.View.first_round(cascade_env.Rules(), [[0]], [[]])
    with pytest.raises(InputError, match=r"game 0 is empty|wrong number of cards"):
        cascade_env.load_policy(name)(view, np.random.default_rng(0))


def test_a_policy_that_searches_is_slow_and_a_slow_one_need_not_search():
    assert cascade_env.Traits(searches=True).slow and not cascade_env.Traits().slow
    assert not cascade_env.Traits(slow=True).searches
