"""`BatchEnv`: many games in step."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from cascade_env._support.options import Fixed, HasOptions
from cascade_env._support.resources import check_memory, keep_freed_memory, run_split
from cascade_env._support.seeding import derive_seed
from cascade_env.engine import _kernels as loops
from cascade_env.engine._shown import Shown, write_rival_piles
from cascade_env.engine.arguments import check_deals, check_indices, check_out
from cascade_env.engine.passing import load_hands, picked_from_deals
from cascade_env.engine.position import Position
from cascade_env.engine.recall import NO_PICKS, NOTHING, Recalls, Round
from cascade_env.engine.scoring import margins, win_shares
from cascade_env.engine.state import encode_state
from cascade_env.engine.view import View
from cascade_env.errors import (
    IllegalPickError,
    InputError,
    StateError,
    check_choice,
    check_flag,
    check_int,
    quoted,
)
from cascade_env.game.cards import CARD_NAMES, NUM_CARDS, as_cards, held_cards, set_names
from cascade_env.game.layouts import WITH_PAST, check_kind, clock_fields, make_clock, size_of
from cascade_env.game.packing import packed_size
from cascade_env.game.rules import MAX_TURNS, REWARDS, Rules

MAX_THREADS = 256
#: Picking or playing this many rows takes about twice as long as waking a thread.
_LIGHT_ROWS = 1 << 18
_INT8 = np.dtype(np.int8)


class Step(NamedTuple):
    """What `reset` and `step` return. Without `out`, the arrays are new and the caller's."""

    #: (games, players, features) int8, or (games, players, bytes) uint8 if packed.
    observation: np.ndarray
    #: (games, players, 52) int8; all zero once done.
    action_mask: np.ndarray
    #: (games, players) float32.
    reward: np.ndarray
    #: (games, players) int64 totals of the finished rounds.
    scores: np.ndarray
    done: bool


class BatchEnv(HasOptions):
    """Many games under one set of rules. They share a clock and end together.

    Call `reset`, then `step` until `done`. Stepping before the first reset or after the end
    raises `StateError`, and a refused call changes nothing. `start` and `advance` are the same
    two calls without observations, for players that work from views.

    Args:
        num_games: The number of games.
        num_players: The number of players in each, from 2 to 6.
        rounds: The rounds of a match, from 1 to 100.
        deck: None for all 52 cards, the name of a small deck, or a list of cards.
        reward: "win" pays each seat's share of the win when the match ends. "score" pays each
            round's points, and "margin" those points less the mean of the other seats'.
        observation: "minimal", "memory", "history", "match" or "choices".
        version: The version of the rules.
        threads: How many threads share the work. It changes no result.
        max_hand: The most cards in a hand, from 1 to 17.
        face_up: Whether each turn's picks are shown, so that observations end with the piles.
        packed: Whether observations hold their planes of cards as bits, for `unpack`.
    """

    rounds = Fixed(lambda batch: batch.rules.rounds)
    deck = Fixed(lambda batch: batch.rules.deck)
    version = Fixed(lambda batch: batch.rules.version)
    max_hand = Fixed(lambda batch: batch.rules.max_hand)
    face_up = Fixed(lambda batch: batch.rules.face_up)
    reward = Fixed(lambda batch: batch._reward)
    observation = Fixed(lambda batch: batch._observation)
    packed = Fixed(lambda batch: batch._dtype == np.uint8)
    threads = Fixed(lambda batch: batch._threads)

    #: Made when a view first needs a finished round. Copies leave it behind.
    _recalls: Recalls | None = None
    #: For every seat, if its observation tells of the finished rounds.
    _shown = Shown()

    def __init__(
        self,
        num_games: int = 1024,
        num_players: int = 4,
        *,
        rounds: int = 1,
        deck: Any = None,
        reward: str = "win",
        observation: str = "memory",
        version: int = 0,
        threads: int = 1,
        max_hand: int = MAX_TURNS,
        face_up: bool = False,
        packed: bool = False,
    ) -> None:
        rules = Rules(num_players, rounds, deck, version, max_hand, face_up)
        self._set_up(rules, num_games, reward, observation, threads, packed)

    @classmethod
    def from_rules(
        cls,
        rules: Rules,
        num_games: int = 1024,
        *,
        reward: str = "win",
        observation: str = "memory",
        threads: int = 1,
        packed: bool = False,
    ) -> Self:
        """A batch that plays these rules. Call `reset` first, as on any other.

        Args:
            rules: The game, such as `view.rules`.
            num_games: The number of games.
            reward: As in the constructor.
            observation: As in the constructor.
            threads: As in the constructor.
            packed: As in the constructor.

        Returns:
            The new batch.
        """
        if not isinstance(rules, Rules):
            raise InputError(f"Give a Rules object, such as view.rules, not {quoted(rules)}.")
        batch = cls.__new__(cls)
        batch._set_up(rules, num_games, reward, observation, threads, packed)
        return batch

    @classmethod
    def from_position(cls, position: Position, seed: int | None = None, **options: Any) -> Self:
        """A batch that stands at a position, ready to `step`.

        Args:
            position: The games, hidden cards included.
            seed: It deals the later rounds, in which games that the position repeats differ.
            **options: `reward`, `observation`, `threads` and `packed`, as in the constructor.

        Returns:
            A batch with one game for each of the position's.
        """
        if not isinstance(position, Position):
            raise InputError(f"Give a Position, such as batch.position(), not {quoted(position)}.")
        if not len(position):
            raise InputError("The position holds no games. Select at least one.")
        batch = cls.from_rules(position.rules, len(position), **options)
        batch._key = _deal_key(seed)
        batch._round, batch._turn, size = position.round, position.turn, position.rules.hand_size
        for index in range(position.round + 1):
            played = position.picks[index * size : (index + 1) * size]
            batch._played[index, : len(played)] = played.reshape(len(played), batch._held.shape[1])
            if len(played) == size:
                batch._score(index)
        if position.scores is not None:
            batch._round_scores[: position.scores.shape[1]] = position.scores.swapaxes(0, 1)
            batch._totals[:], batch._scores_given = position.scores.sum(axis=1), True
        load_hands(position.hands, batch._played[batch._round], batch._turn, batch._held)
        return batch

    def _set_up(
        self,
        rules: Rules,
        num_games: int,
        reward: str,
        observation: str,
        threads: int,
        packed: bool,
    ) -> None:
        self._rules = rules
        self._games = games = check_int("num_games", num_games, 1)
        self._reward = check_choice("reward", reward, REWARDS)
        self._observation = check_kind(observation)
        size = packed_size if check_flag("packed", packed) else size_of
        self._width = size(self._observation, rules.face_up)
        self._dtype = np.dtype(np.uint8) if packed else _INT8
        #: Where the sections start that "match" adds.
        self._memory_size = size("memory", False)
        #: Whether observations have sections that `_add_shown` writes.
        self._shows = rules.face_up or self._observation in WITH_PAST
        self._threads = min(check_int("threads", threads, 1, MAX_THREADS), games)
        rows, turns = games * rules.num_players, rules.hand_size
        state_bytes = 8 * (turns + 2) + rules.rounds * (turns + 2)
        step_bytes = self._width + NUM_CARDS + 32
        check_memory(
            rows * (state_bytes + 2 * step_bytes),  # a caller holds one step while it takes another
            f"A batch of {games:,} games",
            "Lower num_games, and play several batches in turn.",
        )
        keep_freed_memory(2 * rows * step_bytes)
        self._held = np.zeros((turns + 1, rows), np.int64)
        self._played = np.zeros((rules.rounds, turns, rows), np.int8)
        self._round_scores = np.zeros((rules.rounds, games, rules.num_players), np.int16)
        self._totals = np.zeros((games, rules.num_players), np.int64)
        self._fixed_deals: Sequence[np.ndarray] = ()
        self._key: int | None = None
        #: Whether a position gave scores that are not those of its picks.
        self._scores_given = False
        self._match = self._round = self._turn = 0

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_recalls": None}

    @property
    def rules(self) -> Rules:
        return self._rules

    @property
    def num_games(self) -> int:
        return self._games

    @property
    def num_players(self) -> int:
        return self._rules.num_players

    @property
    def reward_kind(self) -> str:
        return self._reward

    @property
    def observation_kind(self) -> str:
        return self._observation

    @property
    def round(self) -> int:
        """The current round, from 0. It stays on the last round once done."""
        return self._round

    @property
    def turn(self) -> int:
        """Picks made this round. It equals the hand size only once done."""
        return self._turn

    @property
    def started(self) -> bool:
        return self._key is not None

    @property
    def done(self) -> bool:
        return self._turn == self._rules.hand_size

    @property
    def nbytes(self) -> int:
        """The size of the engine's own state."""
        history = self._held.nbytes + self._played.nbytes + self._round_scores.nbytes
        arrays = self._totals, *self._fixed_deals, *self._shown
        return history + sum(getattr(array, "nbytes", 0) for array in arrays)

    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        *,
        out: Step | None = None,
    ) -> Step:
        """Start new matches.

        Args:
            seed: Game `i` of a seed has the same cards in every batch that is large enough to hold
                it. Without a seed, the matches are the next ones of the last seed.
            options: "deal" fixes the first round: one list of cards per seat, for all games, or one
                such deal per game. "deals" lists such deals for the first several rounds. Other
                options are ignored.
            out: As in `step`.

        Returns:
            The first observations and masks, with rewards of 0.
        """
        if out is not None:
            check_out(out, *self._totals.shape, self._width, self._dtype)
        self.start(seed, options)
        return self._report(self._no_reward(), out)

    def step(self, actions: Any, *, out: Step | None = None) -> Step:
        """Play every seat's card at once, pass the hands, and score a round that ends.

        Args:
            actions: (games, players) cards, each from its seat's hand.
            out: Arrays to write into, such as an earlier `Step`. They must have a step's shapes and
                types, and be writable, apart and in C order.

        Returns:
            The next observations and masks, the rewards and the totals.

        Raises:
            IllegalPickError: A card is not in its hand. No game has moved.
        """
        turn = self._turn + 1
        if out is not None:
            check_out(out, *self._totals.shape, self._width, self._dtype)
        if out is not None or turn >= self._rules.hand_size:
            return self._report(self.advance(actions), out)
        cards = self._check_actions(actions)
        rows, masks = self._new_arrays()
        clock = clock_fields(self._rules, self._round, turn)
        history = self._held, self._played[self._round]
        if not self._run(loops.play_and_observe, *history, cards, self._totals, clock, rows, masks):
            self._refuse(np.asarray(actions))
        self._turn = turn
        if self._shows:
            self._add_shown(rows)
        return self._package(rows, masks, self._no_reward())

    def _quick_step(self, packed: int) -> tuple[np.ndarray, np.ndarray] | None:
        """For a batch of one: `_observe_rows` after the picks that `play_one_game` takes.

        It does nothing and returns None for an illegal pick, or a step that ends a round.
        """
        rules, turn = self._rules, self._turn + 1
        if turn >= rules.hand_size or self._key is None:
            return None
        rows = np.empty((rules.num_players, self._width), self._dtype)
        masks = np.empty((rules.num_players, NUM_CARDS), _INT8)
        state, deck = (self._held, self._played, self._totals), rules.deck_set
        if not loops.play_one_game(*state, rows, masks, packed, self._round, turn, deck):
            return None
        self._turn = turn
        if self._shows:
            self._add_shown(rows)
        return rows, masks

    def start(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> None:
        """`reset` without observations.

        Args:
            seed: As in `reset`.
            options: As in `reset`.
        """
        fixed_deals = check_deals(options, self._rules, self._games)
        if seed is None and self._key is not None:
            self._match += 1
        else:
            self._key, self._match = _deal_key(seed), 0
        self._fixed_deals, self._recalls, self._shown = fixed_deals, None, Shown()
        self._totals.fill(0)
        self._scores_given = False
        self._deal(0)

    def advance(self, actions: Any) -> np.ndarray:
        """`step` without observations.

        Args:
            actions: (games, players) cards.

        Returns:
            (games, players) float32 rewards.
        """
        cards = self._check_actions(actions)
        picks = self._played[self._round]
        if not self._run_light(loops.play, self._held, picks, cards, self._turn):
            self._refuse(np.asarray(actions))
        self._turn += 1
        if self._turn < self._rules.hand_size:
            return self._no_reward()
        scores = self._score(self._round)
        if self._round + 1 < self._rules.rounds:
            self._deal(self._round + 1)
        if self._reward == "win":
            return win_shares(self._totals).astype(np.float32) if self.done else self._no_reward()
        return (scores if self._reward == "score" else margins(scores)).astype(np.float32)

    def observe(self) -> tuple[np.ndarray, np.ndarray]:
        """Every seat's current observation and action mask, as in a `Step`."""
        self.require_start()
        return self._report(self._no_reward())[:2]

    def random_picks(self, rng: np.random.Generator) -> np.ndarray:
        """Uniformly random legal cards.

        Args:
            rng: The source of random numbers.

        Returns:
            (games, players) cards.
        """
        self.require_live()
        cards = np.empty_like(self._totals)
        draws = rng.random(out=np.empty(cards.shape))
        self._run_light(loops.pick_at_random, self._held, self._turn, draws, cards)
        return cards

    def view(self, seat: Any, games: Any = None) -> View:
        """What a seat knows, to hand to a policy.

        Args:
            seat: One seat, or one for each game asked for.
            games: Indices of games, or None for all.

        Returns:
            A view of those games, which is the caller's to keep.
        """
        self.require_start()
        players = self.num_players
        if games is None:
            games = np.arange(self._games)
        else:
            games = check_indices("games", games, self._games)
        seats = check_indices("seat", seat, players)
        if len(seats) not in (1, len(games)):
            raise InputError(f"Give one seat, or one for each of the {len(games)} games.")
        return view_of(self, games * players + seats)

    def position(self) -> Position:
        """All games as they stand, hidden cards included, as a value for `from_position`."""
        hands, size = self.hands, self._rules.hand_size
        by_turn = self._played[: self._round + 1].reshape(-1, *hands.shape)
        scores = self._round_scores[: self._round + self.done].swapaxes(0, 1)
        picks = by_turn[: self._round * size + self._turn]
        return Position(self._rules, picks, hands, scores if self._scores_given else None)

    def state(self) -> np.ndarray:
        """(games, features) int8: all hands, piles and totals, the kitty and the clock."""
        clock = make_clock(self._rules, self._round, self._turn)
        return encode_state(self.hands, self.piles, self._totals, clock)

    @property
    def hands(self) -> np.ndarray:
        """(games, players) card sets now held. This is hidden information."""
        self.require_start()
        return self._held[self._turn].copy().reshape(self._totals.shape)

    @property
    def piles(self) -> np.ndarray:
        """(games, players) card sets picked this round. This is hidden information."""
        self.require_start()
        return loops.gather_piles(self._played[self._round], self._turn, self.num_players)

    @property
    def scores(self) -> np.ndarray:
        """(games, players) totals of the finished rounds."""
        return self._totals.copy()

    def history(self, game: int = 0) -> tuple[list[list[int]], list[list[list[int]]]]:
        """One game so far, hidden cards included.

        Args:
            game: The game's index.

        Returns:
            The card sets `deals[round][seat]` and the cards `picks[round][turn][seat]`.
        """
        self.require_start()
        players = self.num_players
        first = check_int("game", game, 0, self._games - 1) * players
        rows = slice(first, first + players)
        finished = self._played[: self._round, :, rows]
        picks, deals = finished.tolist(), picked_from_deals(finished.swapaxes(0, 1).copy()).tolist()
        deals.append(self._held[0, rows].tolist())
        picks.append(self._played[self._round, : self._turn, rows].tolist())
        return deals, picks

    def require_live(self) -> None:
        """Raise `StateError` unless a pick is due."""
        self.require_start()
        if self._turn == self._rules.hand_size:
            raise StateError("The game is over. Call reset() to start another.")

    def require_start(self) -> None:
        if self._key is None:
            raise StateError("No cards are dealt yet. Call reset() first.")

    def _run(self, loop: Any, *args: Any) -> bool:
        return run_split(loop, self._games, self._threads, *args)

    def _run_light(self, loop: Any, *args: Any) -> bool:
        threads = min(self._threads, 1 + self._totals.size // _LIGHT_ROWS)
        return run_split(loop, self._games, threads, *args)

    def _score(self, round_index: int) -> np.ndarray:
        scores = self._round_scores[round_index]
        self._run(loops.score_round, self._played[round_index], scores)
        self._totals += scores
        if self._observation in WITH_PAST:
            rows = np.arange(self._totals.size)
            past = read_round(self._rules, self._played[round_index], scores, rows)
            self._shown = self._shown.after(self._observation, *past[:3], past.table_picks)
        return scores

    def _deal(self, round_index: int) -> None:
        self._round, self._turn = round_index, 0
        if round_index < len(self._fixed_deals):
            hands = np.broadcast_to(self._fixed_deals[round_index], self._totals.shape)
            self._held[0] = hands.ravel()
        else:
            clock = clock_fields(self._rules, round_index, 0)
            self._run(loops.deal, self._held, self._key, self._match, clock)

    def _no_reward(self) -> np.ndarray:
        return np.zeros(self._totals.shape, np.float32)

    def _new_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Observations and masks, with one row for each seat of each game."""
        rows = self._totals.size
        return np.empty((rows, self._width), self._dtype), np.empty((rows, NUM_CARDS), _INT8)

    def _observe_rows(self, *arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`_new_arrays`, or these two of their shapes, filled in."""
        rows, masks = arrays or self._new_arrays()
        clock = clock_fields(self._rules, self._round, self._turn)
        history = self._held, self._played[self._round]
        self._run(loops.observe, *history, self._totals, clock, rows, masks)
        if self._shows:
            self._add_shown(rows)
        return rows, masks

    def _report(self, reward: np.ndarray, out: Step | None = None) -> Step:
        if out is None:
            return self._package(*self._observe_rows(), reward)
        self._observe_rows(*(np.asarray(array).reshape(self._totals.size, -1) for array in out[:2]))
        out[2][:], out[3][:] = reward, self._totals
        return Step(out[0], out[1], out[2], out[3], self.done)

    def _package(self, rows: np.ndarray, masks: np.ndarray, reward: np.ndarray) -> Step:
        shape, scores = (self._games, self._rules.num_players, -1), self._totals.copy()
        return Step(rows.reshape(shape), masks.reshape(shape), reward, scores, self.done)

    def _add_shown(self, rows: np.ndarray) -> None:
        if self._observation in WITH_PAST:
            rows[:, self._memory_size :] = 0
            self._shown.write(rows)
        if self._rules.face_up:
            seats = np.arange(self.num_players)
            piles = self.piles.take(seats[:, None] + seats, axis=1, mode="wrap")
            write_rival_piles(rows, piles.reshape(len(rows), -1))

    def _check_actions(self, actions: Any) -> np.ndarray:
        """The right shape and type. The kernel that plays checks the values."""
        self.require_live()
        return as_cards(actions, self._totals.shape, "actions")

    def _refuse(self, cards: np.ndarray) -> NoReturn:
        if (strange := (cards < 0) | (cards >= NUM_CARDS)).any():
            game, seat = np.argwhere(strange)[0]
            raise InputError(
                f"Seat {seat} of game {game} played {cards[game, seat]}, which is not a card. "
                "Cards are 0 to 51."
            )
        hands = self.hands
        game, seat = np.argwhere(~held_cards(hands, cards.astype(np.int64)))[0]
        card = cards[game, seat]
        raise IllegalPickError(
            f"Seat {seat} of game {game} picked {CARD_NAMES[card]} ({card}), which is not in its "
            f"hand ({set_names(hands[game, seat])}). Pick a card whose action_mask entry is 1."
        )


def view_of(batch: BatchEnv, rows: np.ndarray) -> View:
    """A started batch's view for the unchecked seats `game * players + seat`."""
    rules, recall = batch._rules, NOTHING
    if finished := batch._round + (batch._turn == rules.hand_size):
        batch._recalls = batch._recalls or Recalls(2 * batch._totals.size)

        def read(old: int) -> Round:
            return read_round(rules, batch._played[old], batch._round_scores[old], rows)

        recall = batch._recalls.of(rows, finished, read)
    return View._unchecked(rules, batch._round, recall, **this_round(batch, rows))


def read_round(rules: Rules, played: np.ndarray, scores: np.ndarray, rows: np.ndarray) -> Round:
    """What these seats know of a finished round with (turns, all seats) picks."""
    table = loops.copy_table(played, rows, rules.num_players) if rules.face_up else NO_PICKS
    return Round._make([*loops.recall_round(played, scores, rows), table.astype(np.int8)])


def branch(batch: BatchEnv) -> BatchEnv:
    """A copy that plays on by itself, and sooner than from `deepcopy`."""
    twin = BatchEnv.__new__(BatchEnv)
    vars(twin).update(batch.__getstate__())
    for name in "_held", "_played", "_round_scores", "_totals":
        vars(twin)[name] = vars(batch)[name].copy()
    return twin


def this_round(batch: BatchEnv, rows: np.ndarray) -> dict[str, np.ndarray]:
    """A view's arrays of the current round, for the unchecked seats `game * players + seat`."""
    played = batch._played[batch._round]
    hands, picks, totals = loops.copy_view(batch._held, played, batch._totals, rows, batch._turn)
    arrays = {"hands": hands, "picks": picks, "totals": totals}
    if batch._rules.face_up:
        arrays["table_picks"] = loops.copy_table(played[: batch._turn], rows, batch.num_players)
    return arrays


def _deal_key(seed: int | None) -> int:
    return derive_seed(seed, "deal") >> 65
