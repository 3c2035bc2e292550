import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reference
from cascade_env import BatchEnv, Rules, View, observation_sections, state_sections
from cascade_env._support import resources
from cascade_env._support.seeding import derive_rng
from cascade_env.errors import IllegalPickError, InputError, StateError
from cascade_env.policies.seating import Seating
from drivers import Batch, frozen
from reference import DECK, TABLE_SIZES, Match

seeded = settings(deadline=None, derandomize=True, max_examples=25)
seeds = st.integers(0, 2**32)
decks = st.just(DECK) | st.lists(st.sampled_from(DECK), min_size=6, max_size=30, unique=True)
matches = st.builds(Match.random, seeds, st.integers(3, 6), st.integers(1, 3), decks)


def play_randomly(batch, seed):
    """Every step of a match, and the picks that led to each but the first."""
    rng, steps, picks = np.random.default_rng(seed), [batch.reset(seed=seed)], []
    while not batch.done:
        picks.append(batch.random_picks(rng))
        steps.append(batch.step(picks[-1]))
    return steps, picks


def distinct_deals(*hands):
    return len(np.unique(np.concatenate(hands), axis=0))


@seeded
@given(matches, st.sampled_from(["win", "score", "margin"]))
def test_agreement_with_the_list_game(match, reward):
    driver = Batch(match, reward=reward, observation="history")
    sections = observation_sections("history")
    for at in range(len(match.turns) + 1):
        seats = driver.step() if at else driver.reset()
        assert [seen.reward for seen in seats] == pytest.approx(match.rewards(at, reward))
        assert [seen.info["score"] for seen in seats] == match.totals(at)
        for seat, seen in enumerate(seats):
            found = {name: seen.observation[place].tolist() for name, place in sections.items()}
            assert found == match.sections(at, seat)
            assert seen.action_mask.tolist() == found["hand"]
            assert seen.done is (at == len(match.turns))
        state = driver.state()
        found = {name: state[place].tolist() for name, place in state_sections().items()}
        assert found == match.state_sections(at)


@seeded
@given(matches, st.data())
def test_a_view_recalls_everything_that_the_seat_has_seen(match, data):
    at = data.draw(st.integers(0, len(match.turns)))
    seat = data.draw(st.integers(0, match.players - 1))
    driver = Batch(match)
    driver.reset()
    for _ in range(at):
        driver.step()
    view, own = driver.env.view(seat), match.rotated(-seat)
    (round_index, turn), finished = match.clock(at), range(at // match.hand_size)

    def held(index, turns):
        return [reference.as_set(own.hands(index, past)[0]) for past in range(turns)]

    assert (view.round, view.turn, view.num_players) == (round_index, turn, match.players)
    assert view.hands.tolist() == [held(round_index, turn + 1)]
    assert view.picks.tolist() == [reference.ids(own.piles(round_index, turn)[0])]
    assert view.totals.tolist() == [own.totals(at)]
    assert view.past_hands[0].tolist() == [held(r, match.hand_size) for r in finished]
    assert view.past_picks[0].tolist() == [reference.ids(own.piles(r)[0]) for r in finished]
    assert view.past_scores[0].tolist() == [reference.score(own.piles(r)) for r in finished]
    piles = [[reference.as_set(pile) for pile in own.piles(r)] for r in finished]
    assert view.past_piles[0].tolist() == piles


@pytest.mark.parametrize("kind", ["minimal", "memory", "history"])
@pytest.mark.parametrize("players", TABLE_SIZES)
def test_a_view_gives_the_engines_observation_and_each_kind_extends_the_last(players, kind):
    batch, rng = BatchEnv(5, players, rounds=2, observation=kind), np.random.default_rng(0)
    width = max(place.stop for place in observation_sections(kind).values())
    assert observation_sections(kind).items() <= observation_sections("history").items()
    for at in range(batch.rules.length + 1):
        step = batch.step(batch.random_picks(rng)) if at else batch.reset(seed=0)
        for seat in range(players):
            view = batch.view(seat)
            assert np.array_equal(step.observation[:, seat], view.observe(kind))
            assert np.array_equal(step.observation[:, seat], view.observe("history")[:, :width])
            assert np.array_equal(step.action_mask[:, seat], view.action_mask)


@seeded
@given(seeds, st.integers(3, 6), decks)
def test_cards_are_conserved(seed, players, deck):
    batch, rng = BatchEnv(8, players, rounds=2, deck=deck), np.random.default_rng(seed)
    places = state_sections()
    for at in range(batch.rules.length + 1):
        batch.step(batch.random_picks(rng)) if at else batch.reset(seed=seed)
        state = batch.state()
        hands, piles, kitty = (
            state[:, places[name]].reshape(8, -1, 52) for name in ("hands", "piles", "kitty")
        )
        assert (hands.sum(1) + piles.sum(1) + kitty.sum(1) == reference.plane(deck)).all()
        assert (hands[:, :players].sum(2) == len(deck) // players - batch.turn).all()
        assert (piles[:, :players].sum(2) == batch.turn).all()


@seeded
@given(seeds, st.integers(3, 6), st.integers(0, 69))
def test_a_batch_equals_its_games_played_singly(seed, players, game):
    batch, alone = (BatchEnv(size, players, rounds=2, reward="margin") for size in (70, 1))
    steps, picks = play_randomly(batch, seed)
    deals = [
        [[card for card in range(52) if hand >> card & 1] for hand in deal]
        for deal in batch.history(game)[0]
    ]
    replay = [alone.reset(options={"deals": deals}), *(alone.step(p[[game]]) for p in picks)]
    for together, single in zip(steps, replay, strict=True):
        for many, one in zip(together[:4], single[:4], strict=True):
            assert np.array_equal(many[game], one[0])


@seeded
@given(matches, st.integers(1, 5))
def test_rotating_the_deal_rotates_the_result(match, by):
    by %= match.players
    for seats, moved in zip(Batch(match).run(), Batch(match.rotated(by)).run(), strict=True):
        assert frozen(seats) == frozen(moved[by:] + moved[:by])


@pytest.mark.parametrize("players", TABLE_SIZES)
def test_dealing_is_uniform(players):
    batch = BatchEnv(20_000, players, observation="minimal")
    counts = batch.reset(seed=1).action_mask.sum(axis=0)
    chance = batch.rules.hand_size / 52
    deviations = (counts - 20_000 * chance) / np.sqrt(20_000 * chance * (1 - chance))
    assert np.abs(deviations).max() < 4.5
    assert 0.8 < deviations.std() < 1.2


def test_games_seeds_rounds_and_resets_share_no_deal():
    batch, hands = BatchEnv(64, 6, rounds=2), []
    for seed in 7, None, 8, None:
        batch.reset(seed=seed)
        hands.append(batch.hands)
        while batch.round == 0:
            batch.step(batch.random_picks(np.random.default_rng(0)))
        hands.append(batch.hands)
    assert distinct_deals(*hands) == 8 * 64


def test_a_seed_deals_the_same_cards_in_a_batch_of_any_size():
    small, large = BatchEnv(3), BatchEnv(100)
    large.reset(seed=1)
    for seed in 5, None:
        small.reset(seed=seed)
        large.reset(seed=seed)
        assert np.array_equal(small.hands, large.hands[:3])


def test_a_fixed_deal_holds_for_one_round_of_one_match():
    deal = Match.random(0).deals[0]
    fixed = [[reference.as_set(hand) for hand in deal]] * 2
    batch = BatchEnv(2, rounds=2)
    batch.reset(seed=0, options={"deal": deal})
    assert batch.hands.tolist() == fixed
    while batch.round == 0:
        batch.step(batch.random_picks(np.random.default_rng(0)))
    second_round = batch.hands
    batch.reset()
    assert distinct_deals(fixed, second_round, batch.hands) == 5


def test_one_deal_per_game():
    deals = [[reference.ids(hand) for hand in Match.random(seed).deals[0]] for seed in range(3)]
    masks = BatchEnv(3).reset(options={"deal": np.array(deals)}).action_mask
    assert np.array_equal(np.nonzero(masks)[2].reshape(3, 4, 13), np.sort(deals))
    with pytest.raises(InputError, match="one for each of 2 games"):
        BatchEnv(2).reset(options={"deal": deals})


@pytest.mark.parametrize("threads", [2, 3])
def test_threads_change_no_result(threads, monkeypatch):
    monkeypatch.setattr("cascade_env.engine.batch._LIGHT_ROWS", 1)
    one, many = (BatchEnv(101, 5, rounds=2, reward="score", threads=n) for n in (1, threads))
    for first, second in zip(play_randomly(one, 3)[0], play_randomly(many, 3)[0], strict=True):
        assert all(map(np.array_equal, first, second))
    for batch in one, many:
        batch.start(seed=4)
        names = ["greedy", "random"] * 2 + ["greedy"]
        rngs = [derive_rng(4, seat) for seat in range(5)]
        Seating.of(names, batch.num_games, rngs).play_out(batch)
    assert np.array_equal(one.state(), many.state())


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("turn", [0, 7, 12])
def test_one_illegal_pick_refuses_the_whole_step(threads, turn):
    batch, twin = BatchEnv(100, threads=threads), BatchEnv(100)
    steps, picks = play_randomly(twin, 0)
    batch.reset(seed=0)
    for at, cards in enumerate(picks):
        if at == turn:
            wrong = steps[at].action_mask.argmax(axis=2)
            wrong[99, 2] = cards[99, 1]
            with pytest.raises(IllegalPickError, match="Seat 2 of game 99"):
                batch.step(wrong)
        assert all(map(np.array_equal, batch.step(cards), steps[at + 1]))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint64])
def test_actions_of_any_integer_type_and_layout(dtype):
    steps, picks = play_randomly(BatchEnv(6), 0)
    batch = BatchEnv(6)
    batch.reset(seed=0)
    cards = np.asfortranarray(picks[0].astype(dtype))
    assert np.array_equal(batch.step(cards).observation, steps[1].observation)


@pytest.mark.parametrize("shape", [(4,), (2, 3), (1, 4), (4, 2), (2, 4, 1), ()])
def test_actions_of_the_wrong_shape(shape):
    batch = BatchEnv(2)
    batch.reset(seed=0)
    with pytest.raises(InputError, match=r"shape \(2, 4\)"):
        batch.step(np.zeros(shape, int))


@pytest.mark.parametrize(
    "arguments", [(4,), (-1,), (1.0,), ("0",), ([0, 1],), (0, [3]), (0, [-1]), (0, [0.0])]
)
def test_views_of_seats_and_games_that_do_not_exist(arguments):
    batch = BatchEnv(3)
    with pytest.raises(StateError, match="reset"):
        batch.view(0)
    batch.reset(seed=0)
    with pytest.raises(InputError):
        batch.view(*arguments)


def test_a_view_of_chosen_games_and_seats():
    batch = BatchEnv(5, rounds=2)
    play_randomly(batch, 0)
    mixed = batch.view([3, 1], games=[4, 0])
    assert mixed[0] == batch.view(3)[4] != mixed[1] == batch.view(1)[0]


def test_a_view_built_by_hand_is_checked():
    assert View.first_round(Rules(), [[0b111]], [[]]).action_mask.sum() == 3
    with pytest.raises(InputError, match="hands must be integers of shape"):
        View.first_round(Rules(), [[1]], [[0, 1]])
    with pytest.raises(InputError, match="turn"):
        View.first_round(Rules(), [[1] * 15], [[0] * 14])


def test_totals_are_encoded_without_loss_over_the_longest_match():
    best = [*DECK[39:], "JC", "QC", "KC", "AC"]  # all the spades, and clubs' court
    rest = reference.without(DECK, best)
    worst = ["AD", "AH", "2H", "2C", "3C"]
    middle = reference.without(rest, worst)
    three = Match.from_piles([best, middle[:17], (worst + middle[17:])[:17]], rounds=100)
    tiny = ["2H", "2C", "2D"]
    losing = Match(tiny, [[[card] for card in tiny]] * 100, [[tiny]] * 100)
    for match, extreme in (three, 11_200), (losing, -500):
        driver = Batch(match)
        high_low = driver.run()[-1][0].observation[observation_sections()["totals"]]
        totals = high_low.astype(int).reshape(6, 2) @ [128, 1]
        assert totals.tolist() == [*match.totals(len(match.turns)), 0, 0, 0]
        assert totals[0] == extreme
        assert np.array_equal(driver.state()[state_sections()["totals"]], high_low)


@pytest.mark.parametrize("players", TABLE_SIZES)
def test_state_stays_under_2_kb_a_game(players):
    batch = BatchEnv(100, players)
    play_randomly(batch, 0)
    arrays = [value for value in vars(batch).values() if isinstance(value, np.ndarray)]
    assert sum(array.nbytes for array in arrays) == batch.nbytes < 100 * 2000


def test_a_batch_that_cannot_fit_is_refused(monkeypatch):
    with pytest.raises(InputError, match=r"needs about .* MiB .* Lower num_games"):
        BatchEnv(10**13)
    monkeypatch.setattr(resources, "available_memory", lambda: 100 << 20)
    with pytest.raises(InputError, match="100 MiB is free"):
        BatchEnv(100_000)
    assert BatchEnv(1000).num_games == 1000


def test_a_batch_tells_its_kinds_and_whether_it_has_dealt():
    batch = BatchEnv(1, reward="score", observation="minimal")
    assert (batch.reward_kind, batch.observation_kind, batch.started) == ("score", "minimal", False)
    batch.reset(seed=0)
    assert batch.started
