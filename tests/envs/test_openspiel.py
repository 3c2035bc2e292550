"""The OpenSpiel game, its observers, and Cascade policies in it."""

import copy
import gc
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

from cascade_env import BatchEnv, load_policy, parse_card
from cascade_env.errors import IllegalPickError, InputError, PolicyError, StateError
from cascade_env.exact import nash_conv
from cascade_env.game.cards import KIND_OF, card_set, cards_in
from exact_helpers import WithProbabilities, arbitrary

pyspiel = pytest.importorskip("pyspiel")

from open_spiel.python import observation, rl_environment
from open_spiel.python.algorithms import best_response, evaluate_bots, exploitability

from cascade_env.envs.openspiel import CascadeBot, CascadePolicy

TINY = {"players": 3, "deck": "tiny"}
DEAL = ["2C 3C 2D", "4C KC 2H", "5C AC 3D"]


def load(**params):
    return pyspiel.load_game("cascade", params)


def deal(state, hands):
    for hand in hands:
        for card in cards_in(card_set(hand) if isinstance(hand, str) else hand):
            state.apply_action(card)
    return state


def played(game, hands, *turns):
    state = deal(game.new_initial_state(), hands)
    for picks in turns:
        state.apply_actions([parse_card(card) for card in picks.split()])
    return state


def knowledge(state, seat):
    return (
        state.information_state_string(seat),
        state.information_state_tensor(seat),
        state.observation_string(seat),
        state.observation_tensor(seat),
    )


@pytest.mark.parametrize(
    "params",
    [
        *({"players": players} for players in range(3, 7)),
        TINY | {"rounds": 3, "observation": "history"},
        TINY | {"rounds": 2, "observation": "choices"},
        TINY | {"rounds": 2, "reward": "score", "observation": "minimal"},
        {"players": 5, "deck": "small", "rounds": 2, "reward": "margin"},
        {"players": 6, "deck": "2c,3c;2D 3D KH AH 10♠"},
    ],
)
def test_openspiels_random_simulation(params):
    game = load(**params)
    pyspiel.random_sim_test(game, num_sims=2, serialize=True, verbose=False)
    assert pyspiel.load_game(str(game)).rules == game.rules


def test_openspiels_random_simulation_in_turn_based_form():
    game = pyspiel.load_game_as_turn_based("cascade", TINY | {"rounds": 2})
    pyspiel.random_sim_test(game, num_sims=3, serialize=True, verbose=False)


def test_the_game_says_what_it_is():
    kind, kinds = load().get_type(), pyspiel.GameType
    assert kind.dynamics == kinds.Dynamics.SIMULTANEOUS
    assert kind.information == kinds.Information.IMPERFECT_INFORMATION
    assert (load().num_players(), load().utility_sum()) == (4, 1)
    assert load(reward="margin").get_type().utility == kinds.Utility.ZERO_SUM


@pytest.mark.parametrize(
    ("players", "reward"), [(3, "win"), (4, "score"), (5, "margin"), (6, "win")]
)
def test_a_match_equals_the_engines(players, reward):
    batch, rng = BatchEnv(1, players, rounds=2, reward=reward), np.random.default_rng(players)
    state = load(players=players, rounds=2, reward=reward).new_initial_state()
    step, total = batch.reset(seed=players), np.zeros(players)
    while not step.done:
        if batch.turn == 0:
            deal(state, batch.hands[0])
        for seat in range(players):
            assert state.view(seat) == batch.view(seat)
            assert state.observation_tensor(seat) == step.observation[0, seat].tolist()
            assert state.legal_actions_mask(seat) == step.action_mask[0, seat].tolist()
        picks = batch.random_picks(rng)
        step = batch.step(picks)
        state.apply_actions(picks[0])
        total += step.reward[0]
        assert state.rewards() == pytest.approx(step.reward[0])
    assert state.is_terminal()
    assert state.returns() == pytest.approx(total)


def test_every_deal_is_one_path_and_all_are_equally_likely():
    def deals(state, chance):
        if not state.is_chance_node():
            yield str(state), chance
            return
        for card, odds in state.chance_outcomes():
            yield from deals(state.child(card), chance * odds)

    found = list(deals(load(players=3, deck="2C 3C 2D 3D 2H KH AH").new_initial_state(), 1))
    assert len(found) == len(dict(found)) == math.factorial(7) // 8
    assert [chance for _, chance in found] == pytest.approx([1 / len(found)] * len(found))


def test_hidden_cards_do_not_leak():
    game = load(**TINY)
    state = played(game, DEAL, "2C 4C 5C")
    other_pick = played(game, DEAL, "2C KC 5C")
    other_kitty = played(game, ["2C 3C 2D", "4C KC 2H", "3H AC 3D"], "2C 4C 3H")
    assert knowledge(state, 0) == knowledge(other_pick, 0) == knowledge(other_kitty, 0)
    assert all(a != b for a, b in zip(knowledge(state, 2), knowledge(other_pick, 2), strict=True))


def test_the_next_round_is_empty_until_chance_deals_it():
    state = played(load(**TINY, rounds=2), DEAL, "2C 4C 5C", "AC 3C KC", "2H 3D 2D")
    assert state.is_chance_node()
    assert [state.view(seat).hand[0] for seat in range(3)] == [0, 0, 0]
    assert deal(state, DEAL[::-1]).information_state_string(0) == (
        "seat 0: [2C 3C 2D] 2C [AC 3D] AC [2H] 2H [5C AC 3D]\n"
        "round 0 piles: 2C AC 2H | 3C 4C 3D | 5C KC 2D\n"
        "round 1, turn 0"
    )


def test_information_states_have_perfect_recall_and_tensors_say_the_same():
    game = load(players=3, deck="2C 3C 2D 3D KH AH", rounds=2)
    rng, views, tensors, strings = np.random.default_rng(0), {}, {}, {}
    for _ in range(150):
        state = game.new_initial_state()
        while not state.is_terminal():
            if state.is_chance_node():
                state.apply_action(rng.choice(state.legal_actions()[:2]))
                continue
            for seat in 0, 1:
                view = state.view(seat)
                recall = view.hands, view.picks, view.past_hands, view.past_picks, view.past_piles
                known = seat, *(array.tobytes() for array in recall)
                text, tensor = (
                    state.information_state_string(seat),
                    state.information_state_tensor(seat),
                )
                assert views.setdefault(text, known) == known
                assert tensors.setdefault(tuple(tensor), known) == known
                assert strings.setdefault(known, (text, tensor)) == (text, tensor)
            state.apply_actions([rng.choice(state.legal_actions(seat)) for seat in range(3)])
    assert len(views) > 300


@pytest.mark.parametrize("recall", [False, True])
def test_public_and_all_seeing_observers(recall):
    game = load(**TINY)
    states = played(game, DEAL, "2C 4C 5C"), played(game, DEAL, "2C KC 5C")

    def differ(private):
        kind = pyspiel.IIGObservationType(perfect_recall=recall, private_info=private)
        observer, seen = observation.make_observation(game, kind), []
        for state in states:
            observer.set_from(state, 0)
            seen.append((observer.tensor.tolist(), observer.string_from(state, 0)))
        return [a != b for a, b in zip(*seen, strict=True)]

    assert differ(pyspiel.PrivateInfoType.NONE) == [False, False]
    assert differ(pyspiel.PrivateInfoType.SINGLE_PLAYER) == [False, False]
    assert differ(pyspiel.PrivateInfoType.ALL_PLAYERS) == [True, True]


@pytest.mark.parametrize(
    "duplicate", [lambda s: s.clone(), copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_copy_goes_its_own_way(duplicate):
    state = played(load(**TINY), DEAL, "2C 4C 5C")
    twin, before = duplicate(state), knowledge(state, 0)
    gc.collect()
    assert knowledge(twin, 0) == before
    twin.apply_actions([twin.legal_actions(seat)[0] for seat in range(3)])
    after = knowledge(twin, 0)
    assert knowledge(state, 0) == before != after
    state.apply_actions([state.legal_actions(seat)[1] for seat in range(3)])
    assert knowledge(twin, 0) == after


def test_refused_actions_change_nothing():
    state = load(**TINY).new_initial_state()
    for card in 51, 27, 99:
        with pytest.raises(InputError):
            state.apply_action(card)
    with pytest.raises(StateError, match="deal is not finished"):
        state.apply_actions([0, 1, 2])
    before = str(deal(state, DEAL)), state.history()
    with pytest.raises(IllegalPickError):
        state.apply_actions([0, 2, 0])
    for picks in [0, 2], [0, 2, 99]:
        with pytest.raises(InputError):
            state.apply_actions(picks)
    with pytest.raises(InputError, match="apply_actions"):
        state.apply_action(0)
    assert (str(state), state.history()) == before
    with pytest.raises(StateError, match="game is over"):
        played(load(**TINY), DEAL, "2C 4C 5C", "AC 3C KC", "2H 3D 2D", "2H 3D 2D")


@pytest.mark.parametrize(
    "params",
    [{"players": 1}, {"rounds": 0}, {"deck": "huge"}, {"reward": "x"}, {"observation": "x"}],
)
def test_bad_parameters(params):
    with pytest.raises(InputError):
        load(**params)


@pytest.mark.parametrize("loader", [pyspiel.load_game, pyspiel.load_game_as_turn_based])
def test_bots_play_as_they_do_in_the_engine(loader):
    game, seen = loader("cascade", {"players": 3, "rounds": 2}), []

    def lowest(view, rng):
        seen.append(view)
        return view.action_mask.argmax(axis=1)

    def play():
        seen.clear()
        specs = ["greedy", lowest, "random"]
        bots = [CascadeBot(game, seat, spec, seed=0) for seat, spec in enumerate(specs)]
        state = game.new_initial_state()
        evaluate_bots.evaluate_bots(state, bots, np.random.default_rng(0))
        return state

    first, state = play(), play()
    assert first.history() == state.history()
    inner = getattr(state, "simultaneous_game_state", lambda: state)()
    assert len(seen) == 34
    assert [view.hand[0] for view in seen] == inner.view(1).past_hands.ravel().tolist()
    lowest_cards = [cards_in(view.hand[0])[0] for view in seen]
    assert lowest_cards == inner.view(1).past_picks.ravel().tolist()


def test_bots_play_under_the_cpp_runner_and_are_named_when_they_fail():
    game = load(**TINY)
    bots = [CascadeBot(game, seat, "greedy", seed=0) for seat in range(3)]
    assert sum(pyspiel.evaluate_bots(game.new_initial_state(), bots, 0)) == pytest.approx(1)
    with pytest.raises(PolicyError, match="picked AS"):
        CascadeBot(game, 0, lambda view, rng: np.array([51])).step(played(game, DEAL))


def test_a_policy_lists_every_legal_card():
    game = load(**TINY)
    state, policy = played(game, DEAL), CascadePolicy(game, "greedy")
    assert policy.action_probabilities(state, 1) == {2: 0, 11: 1, 26: 0}
    with pytest.raises(InputError, match="player_id"):
        policy.action_probabilities(state)
    with pytest.raises(InputError, match="no probabilities"):
        CascadePolicy(game, lambda view, rng: None)
    with pytest.raises(InputError, match="not Cascade"):
        CascadePolicy(pyspiel.load_game("kuhn_poker"), "greedy")


@pytest.mark.parametrize(
    ("policy", "reward", "loader"),
    [
        (load_policy("greedy"), "win", pyspiel.load_game),
        (arbitrary(0, alike=False), "margin", pyspiel.load_game_as_turn_based),
    ],
)
def test_nash_conv_equals_openspiels(policy, reward, loader):
    deck = "2D 3D 2S 3S KC AC"
    game = loader("cascade", {"players": 3, "deck": deck, "reward": reward})
    theirs = exploitability.nash_conv(game, CascadePolicy(game, policy), False)
    ours = nash_conv(policy, deck, reward=reward)
    assert ours.nash_conv > 0.1
    assert theirs.nash_conv == pytest.approx(ours.nash_conv, abs=1e-9)
    assert theirs.player_improvements == pytest.approx([ours.nash_conv / 3] * 3, abs=1e-9)


@pytest.mark.parametrize("face_up", [False, True])
def test_nash_conv_equals_openspiels_at_two_players(face_up):
    deck, policy = "2D 3D 2S 3S KC AC", arbitrary(1, alike=False)
    game = pyspiel.load_game("cascade", {"players": 2, "deck": deck, "face_up": face_up})
    theirs = exploitability.nash_conv(game, CascadePolicy(game, policy))
    ours = nash_conv(policy, deck, num_players=2, face_up=face_up).nash_conv
    assert theirs == pytest.approx(ours, abs=1e-9) and ours > 0.1


def test_a_variant_passes_openspiels_checks_and_shows_its_picks():
    game = pyspiel.load_game("cascade", {"players": 2, "max_hand": 3, "face_up": True, "rounds": 2})
    assert pyspiel.load_game(str(game)).rules == game.rules
    pyspiel.random_sim_test(game, num_sims=1, serialize=False, verbose=False)
    state = deal(game.new_initial_state(), ["2C 3C 4C", "2D 3D 4D"])
    state.apply_actions([0, 14])
    assert "shown: 2C | 3D" in state.information_state_string(0)
    assert "rival_piles: 3D" in state.observation_string(0)


class Sparse(CascadePolicy):
    """Spares OpenSpiel the picks of chance 0. That is sound in the turn-based game only."""

    def action_probabilities(self, state, player_id=None):
        return {card: p for card, p in super().action_probabilities(state).items() if p}


def highest_kind(view):
    return (view.action_mask * KIND_OF).max(axis=1, keepdims=True) == KIND_OF


@pytest.mark.slow
def test_our_best_response_on_a_named_deck_earns_as_much_as_openspiels():
    """Seat 0 knows its first hand, so each such hand is a best-response problem of its own."""
    game = pyspiel.load_game_as_turn_based("cascade", TINY)
    policy = WithProbabilities(highest_kind)
    result, others = nash_conv(policy, "tiny"), Sparse(game, policy)
    root = deal(game.new_initial_state(), ["2C KC 2D"])

    def value(state, own):
        if state.is_terminal():
            return state.returns()[0]
        if state.is_chance_node():
            moves = state.chance_outcomes()
        else:
            moves = (others if state.current_player() else own)(state).items()
        return sum(chance * value(state.child(card), own) for card, chance in moves)

    theirs = best_response.BestResponsePolicy(game, 0, others, root).value(root)
    assert result.merged
    assert value(root, Sparse(game, result.best_response)) == pytest.approx(theirs, abs=1e-9)
    assert value(root, others) < theirs - 0.001


def test_the_rl_environment_is_paid_every_round():
    game = load(**TINY, rounds=2, reward="score")
    env = rl_environment.Environment(
        game, chance_event_sampler=rl_environment.ChanceEventSampler(0)
    )
    step, total = env.reset(), np.zeros(3)
    while not step.last():
        step = env.step([cards[0] for cards in step.observations["legal_actions"]])
        total += step.rewards
    assert total.tolist() == np.roll(env.get_state.view(1).totals[0], 1).tolist()


def test_a_missing_openspiel_names_the_extra():
    code = "import sys; sys.modules['pyspiel'] = None; import cascade_env.envs.openspiel"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[openspiel]"' in out.stderr


@pytest.mark.parametrize("turns", [0, 1, 4, 10, 12])
def test_a_resampled_state_looks_the_same_to_its_player_alone(turns):
    deck = "2C 3C 4C KC AC 2D 3D 4D 2H 3H JH AH 2S 3S 4S QS KS AS 5S"
    game = pyspiel.load_game("cascade", {"players": 3, "rounds": 2, "deck": deck})
    state, rng = game.new_initial_state(), np.random.default_rng(turns)
    with pytest.raises(StateError, match="deal is under way"):
        state.resample_from_infostate(0, rng.random)
    while state.is_chance_node() or (turns := turns - 1) >= 0:
        if state.is_chance_node():
            cards, chances = zip(*state.chance_outcomes(), strict=True)
            state.apply_action(rng.choice(cards, p=chances))
        else:
            state.apply_actions([rng.choice(state.legal_actions(seat)) for seat in range(3)])
    for player in range(3):
        sampler = pyspiel.UniformProbabilitySampler(player, 0.0, 1.0)
        others = [state.resample_from_infostate(player, sampler) for _ in range(8)]
        seen = {other.information_state_string(player) for other in others}
        assert seen == {state.information_state_string(player)}
        assert {len(other.history()) for other in others} == {len(state.history())}
        assert {tuple(other.returns()) for other in others} == {tuple(state.returns())}
        assert len(set(map(str, others))) > 1 or state.is_terminal()
