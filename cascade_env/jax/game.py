"""One game as pure functions. The first axis of each array is the seat."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

import jax
from cascade_env._support.options import ILLEGAL_PICK_COST
from cascade_env.errors import InputError, check_choice, quoted
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import (
    MOST_COUNTED,
    TENTHS,
    TOTAL_BASE,
    WITH_PAST,
    check_kind,
    layout_of,
    size_of,
)
from cascade_env.game.rules import MAX_PLAYERS, MAX_TURNS, REWARDS, Rules
from cascade_env.jax import scoring, sets
from cascade_env.jax.meshes import placed_like, when
from jax import Array

#: What a seat knows that outlasts a round.
_KEPT = "last_piles", "shown", "last_picks", "preferences"


class State(NamedTuple):
    """A game, hidden cards and future shuffles included. Its sets of cards are packed."""

    key: Array
    #: The later rounds' fixed hands. A round with empty ones is shuffled.
    deals: Array
    round: Array
    turn: Array
    totals: Array
    hands: Array
    piles: Array
    #: What each seat knows, as far as the kind of observation needs it.
    known: dict[str, Array]


class Step(NamedTuple):
    """The fields of `cascade_env.Step` for one game, and one more."""

    #: (players, features) int8.
    observation: Array
    #: (players, 52) int8; all zero once done.
    action_mask: Array
    #: (players,) float32.
    reward: Array
    #: (players,) int32 totals of the finished rounds.
    scores: Array
    done: Array
    #: (players,) whether the pick was not in the hand, so that the lowest card was played.
    illegal_action: Array


@dataclass(frozen=True, init=False)
class Cascade:
    """The game under one set of rules, as pure functions of one game's `State`.

    It holds no state, and can be a static argument of `jit`. Wrong shapes and types raise when a
    call is traced. Values cannot raise in compiled code: an illegal pick plays the lowest card in
    the hand, and a step after the end changes nothing and pays nothing. Both set `illegal_action`.

    Args:
        num_players: The table size, from 2 to 6.
        rounds: The rounds of a match.
        deck: None for all 52 cards, a list of cards, or the name of a small deck.
        observation: "minimal", "memory", "history", "match" or "choices".
        reward: "win", "score" or "margin".
        version: The version of the game.
        on_illegal: "penalize" charges an illegal pick 1 under the reward "win" and 30 under the
            others. "substitute" charges nothing.
        max_hand: The most cards in a hand, from 1 to 17.
        face_up: Whether each turn's picks are shown, so that observations end with the piles.
    """

    rules: Rules
    observation: str
    reward: str
    on_illegal: str

    def __init__(
        self,
        num_players: int = 4,
        rounds: int = 1,
        deck: Any = None,
        observation: str = "memory",
        reward: str = "win",
        version: int = 0,
        on_illegal: str = "penalize",
        max_hand: int = MAX_TURNS,
        face_up: bool = False,
    ) -> None:
        self.__dict__.update(
            rules=Rules(num_players, rounds, deck, version, max_hand, face_up),
            observation=check_kind(observation),
            reward=check_choice("reward", reward, REWARDS),
            on_illegal=check_choice("on_illegal", on_illegal, ("penalize", "substitute")),
        )

    @property
    def num_players(self) -> int:
        return self.rules.num_players

    @property
    def num_features(self) -> int:
        return size_of(self.observation, self.rules.face_up)

    def reset(self, key: Array, deal: Any = None) -> tuple[State, Step]:
        """Start a match, whose shuffles all follow from `key`.

        Args:
            key: One random key.
            deal: (players, hand size) cards that fix the first round, or a stack of them for the
                first several. The cards are checked unless they are traced.

        Returns:
            The state, and the first step.
        """
        state = self.start(key, deal)
        nothing = jnp.zeros_like(state.totals, jnp.float32)
        return state, self.report(state, nothing, nothing.astype(bool))

    def step(self, state: State, cards: Any) -> tuple[State, Step]:
        """Play (players,) cards at once, pass the hands, and score a round that ends.

        Args:
            state: What `reset` or the last `step` returned.
            cards: One card for each seat.

        Returns:
            The next state, and the step.
        """
        state, reward, illegal = self.advance(state, cards)
        return state, self.report(state, reward, illegal)

    def start(self, key: Array, deal: Any = None) -> State:
        """`reset` without observations.

        Args:
            key: One random key.
            deal: As in `reset`.

        Returns:
            The state.
        """
        players, deals = self.num_players, self._check_deals(deal)
        known = {name: jnp.zeros(shape, jnp.int32) for name, shape in self._known_shapes().items()}
        zero, none = jnp.int32(0), jnp.zeros((players, 2), jnp.int32)
        state = State(
            check_key(key), deals[1:], zero, zero, jnp.zeros(players, jnp.int32), none, none, known
        )
        state = self._deal(state, deals[0] if len(deals) else self._shuffled(state))
        return placed_like(state, state)

    def advance(self, state: State, cards: Any) -> tuple[State, Array, Array]:
        """`step` without observations.

        Args:
            state: The game.
            cards: One card for each seat.

        Returns:
            The next state, each seat's reward, and whether each seat's pick was illegal.
        """
        self._check_state(state)
        cards = _as_cards(cards, "cards", (self.num_players,))
        is_live = ~self.is_done(state)
        illegal = ~(state.hands & sets.single(cards)).any(1)
        lowest = sets.nth(state.hands, jnp.int32(0))
        picked = state.hands & sets.single(jnp.where(illegal, lowest, cards))
        passed, piles, known = state.hands & ~picked, state.piles | picked, dict(state.known)
        hands = jnp.roll(passed, 1, axis=0)
        if "unseen" in known:
            moved = jnp.concatenate([passed[:, None], known["passed"][:, :-1]], 1)
            known["passed"] = jnp.where(is_live, moved, known["passed"])
            known["unseen"] &= ~hands
            placed = hands | piles | sets.union(known["passed"]) | known["unseen"]
            known["taken"] = sets.constant(self.rules.deck_set) & ~placed
        if "held" in known:
            ago = state.turn - np.arange(MAX_TURNS)[:, None]
            known["picked"] |= (ago == 0) * picked[:, None]
            known["held"] |= (ago == -1) * hands[:, None]
        if "opening" in known:
            known["opening"] |= picked * (state.turn < self.num_players)
        if "order" in known:
            is_now = state.turn == np.arange(self.rules.hand_size)
            known["order"] += is_now * jnp.where(illegal, lowest, cards)[:, None]
        state = state._replace(turn=state.turn + is_live, hands=hands, piles=piles, known=known)
        no_reward = jnp.zeros(self.num_players, jnp.float32)
        state, reward = when(
            is_live & self.is_done(state), lambda pair: self._end_round(pair[0]), (state, no_reward)
        )
        if self.on_illegal == "penalize":
            reward -= np.float32(ILLEGAL_PICK_COST[self.reward]) * (illegal & is_live)
        return state, reward, illegal

    def random_picks(self, key: Array, state: State) -> Array:
        """Pick legal cards uniformly at random.

        Args:
            key: One random key.
            state: The game.

        Returns:
            One card for each seat.
        """
        self._check_state(state)
        bits = jax.random.bits(check_key(key), (self.num_players,), jnp.uint32)
        return sets.draw(state.hands, bits)

    def is_done(self, state: State) -> Array:
        """Say whether the match is over.

        Args:
            state: The game.

        Returns:
            One bool.
        """
        return state.turn == self.rules.hand_size

    def report(self, state: State, reward: Array, illegal: Array) -> Step:
        """Make the `Step` for what `advance` returned.

        Args:
            state: The game.
            reward: Each seat's reward.
            illegal: Whether each seat's pick was illegal.

        Returns:
            The step, with the state's observations and masks.
        """
        masks = sets.flags(state.hands)
        return Step(self.observe(state), masks, reward, state.totals, self.is_done(state), illegal)

    def observe(self, state: State) -> Array:
        """Work out what each seat sees.

        Args:
            state: The game.

        Returns:
            (players, features) int8.
        """
        self._check_state(state)
        rules, players, known = self.rules, self.num_players, state.known
        clock: list[Array | int] = [state.turn, rules.hand_size, players, state.round, rules.rounds]
        names = "turn", "hand_size", "num_players", "round", "rounds"
        parts = {name: jnp.full(players, entry) for name, entry in zip(names, clock, strict=True)}
        parts |= known | {"hand": state.hands, "pile": state.piles}
        parts["totals"] = _from_each_seat(jnp.stack(jnp.divmod(state.totals, TOTAL_BASE), 1))
        if "shown" in known:
            finished = jnp.maximum(state.round + self.is_done(state), 1)
            means = _from_each_seat((TENTHS * known["shown"] + finished // 2) // finished)
            parts |= {"mean_piles": means[:, :, 0], "mean_openings": means[:, :, 1]}
            parts["last_piles"] = _from_each_seat(known["last_piles"])
        if rules.face_up:
            parts["rival_piles"] = _from_each_seat(state.piles)[:, 1:]
        columns: list[Array] = []
        for section in layout_of(self.observation, rules.face_up):
            part = parts[section.name]
            if section.shape[-1] == NUM_CARDS:  # plane by plane, which spares a CPU divisions
                given = list(map(sets.flags, part.reshape(players, -1, 2).swapaxes(0, 1)))
            else:
                given = [part.astype(jnp.int8).reshape(players, -1)]
            absent = section.size - sum(one.shape[1] for one in given)
            columns += [*given, jnp.zeros((players, absent), np.int8)]
        return jnp.concatenate(columns, 1)

    def _end_round(self, state: State) -> tuple[State, Array]:
        scores, known = scoring.score(sets.flags(state.piles)), dict(state.known)
        if "shown" in known:
            known["shown"] += _by_group(jnp.stack([state.piles, known["opening"]], 1))
            known["last_piles"] = state.piles
        if "order" in known:
            known["last_picks"], counts = _choices(known["order"], self.rules.face_up)
            known["preferences"] = jnp.minimum(known["preferences"] + counts, MOST_COUNTED)
        state = state._replace(totals=state.totals + scores, known=known)
        is_last = state.round == self.rules.rounds - 1
        if self.reward == "win":
            reward = is_last * scoring.win_shares(state.totals)
        else:
            reward = scoring.margins(scores) if self.reward == "margin" else scores
        if self.rules.rounds > 1:
            state = when(~is_last, self._next_round, state)
        return state, reward.astype(jnp.float32)

    def _next_round(self, state: State) -> State:
        state = state._replace(round=state.round + 1)
        hands = self._shuffled(state)
        if len(state.deals):
            is_next = np.arange(len(state.deals))[:, None, None] == state.round - 1
            fixed = (state.deals * is_next).sum(0, dtype=jnp.int32)
            hands = jnp.where(fixed.any(), fixed, hands)
        return self._deal(state, hands)

    def _shuffled(self, state: State) -> Array:
        """Cards are drawn one by one, which takes a CPU far less time than a sort."""

        def draw(stock: Array, bits: Array) -> tuple[Array, Array]:
            card = sets.single(sets.draw(stock, bits))
            return stock & ~card, card

        key, count = jax.random.fold_in(state.key, state.round), self.rules.hand_size
        bits = jax.random.bits(key, (self.num_players * count,), jnp.uint32)
        deck = jnp.asarray(sets.constant(self.rules.deck_set))
        cards = jax.lax.scan(draw, placed_like(bits, deck), bits)[1]
        return sets.union(cards.reshape(self.num_players, count, 2))

    def _deal(self, state: State, hands: Array) -> State:
        known = {
            name: value if name in _KEPT else jnp.zeros_like(value)
            for name, value in state.known.items()
        }
        if "unseen" in known:
            known["unseen"] = sets.constant(self.rules.deck_set) & ~hands
        if "held" in known:
            known["held"] = known["held"].at[:, 0].set(hands)
        return state._replace(
            turn=jnp.int32(0), hands=hands, piles=jnp.zeros_like(hands), known=known
        )

    def _known_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        if self.observation != "minimal":
            shapes |= {"passed": (self.num_players - 1, 2), "taken": (2,), "unseen": (2,)}
        if self.observation == "history":
            shapes |= {"held": (MAX_TURNS, 2), "picked": (MAX_TURNS, 2)}
        if self.observation in WITH_PAST:
            shapes |= {"opening": (2,), "last_piles": (2,), "shown": (2, 8)}
        if self.observation == "choices":
            size = self.rules.hand_size
            shapes |= {"order": (size,), "last_picks": (size, MAX_PLAYERS)}
            shapes["preferences"] = self.num_players - 1, 8, 8
        return {name: (self.num_players, *shape) for name, shape in shapes.items()}

    def _check_state(self, state: Any) -> None:
        shapes = isinstance(state, State) and {k: jnp.shape(v) for k, v in state.known.items()}
        if shapes != self._known_shapes() or jnp.shape(state.hands) != (self.num_players, 2):
            raise InputError(
                "state is not that of one game of this Cascade. Give the first part of what its "
                "reset or step returned. For several games, use jax.vmap."
            )

    def _check_deals(self, deal: Any) -> Array:
        """The hands of the fixed rounds."""
        shape = self.num_players, self.rules.hand_size
        if deal is None:
            return jnp.zeros((0, self.num_players, 2), jnp.int32)
        stacks = [(rounds, *shape) for rounds in range(1, self.rules.rounds + 1)]
        deals = _as_cards(deal, "deal", shape, *stacks).reshape(-1, *shape)
        if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(deal)):
            for one in np.reshape(deal, deals.shape):
                self.rules.check_deal(one)
        return sets.union(sets.single(deals))


def check_key(key: Any) -> Array:
    """One key, typed or as raw words."""
    is_typed = isinstance(key, Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    is_raw = getattr(key, "dtype", None) == np.dtype(np.uint32)
    if not ((is_typed or is_raw) and key.ndim == is_raw):
        raise InputError(
            f"key must be one random key, not {quoted(key)}. Make it with jax.random.key(seed). "
            "For several games, use jax.vmap."
        )
    return key


def _as_cards(value: Any, what: str, *shapes: tuple[int, ...]) -> Array:
    try:
        cards = jnp.asarray(value)
        given = f"{cards.dtype} of shape {cards.shape}"
    except (TypeError, ValueError, OverflowError):
        cards, given = jnp.zeros(0), quoted(value)
    if cards.shape not in shapes or not jnp.issubdtype(cards.dtype, jnp.integer):
        raise InputError(
            f"{what} must be integer cards (0 to 51) of shape {shapes[0]}, not {given}. "
            "For several games, use jax.vmap."
        )
    return cards.astype(jnp.int32)


def _by_group(cards: Array) -> Array:
    """(..., 2) sets -> (..., 8) counts."""
    numbered, courts = scoring.split_suits(sets.flags(cards))
    return jnp.concatenate([numbered, courts.sum(-2, dtype=jnp.int32)], -1)


def _choices(order: Array, face_up: bool) -> tuple[Array, Array]:
    """From a round's (players, turns) cards: each seat's "last_picks", and its new preferences."""
    players, size = order.shape
    place, turn = np.ogrid[:players, :size]
    is_known = (turn >= place) | (np.minimum(place, size) == 1) | face_up
    seen = _from_each_seat(order + 1) * is_known
    taken = _by_group(sets.single(seen - 1))
    held = [taken[:, :, -1]]
    for earlier in reversed(range(size - 1)):
        held.insert(0, taken[:, :, earlier] | jnp.roll(held[0], -1, axis=1))
    pairs = taken[..., :, None] * jnp.stack(held, 2)[..., None, :]
    padded = jnp.pad(seen.swapaxes(1, 2), ((0, 0), (0, 0), (0, MAX_PLAYERS - players)))
    return padded, pairs[:, 1:].sum(2, dtype=jnp.int32)


def _from_each_seat(rows: Array) -> Array:
    """(players, ...) -> (players, players, ...): each seat starts with itself and goes left."""
    return jnp.stack([jnp.roll(rows, -place, axis=0) for place in range(len(rows))], 1)
