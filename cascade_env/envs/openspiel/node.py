"""A `BatchEnv` of one game as a node of a game tree, dealt by its caller card by card."""

import bisect
import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cascade_env.engine.batch import BatchEnv, branch
from cascade_env.engine.policy import Policy
from cascade_env.engine.view import View
from cascade_env.errors import InputError, StateError
from cascade_env.game.cards import CARD_NAMES, parse_card, set_names
from cascade_env.game.rules import Rules
from cascade_env.policies.seating import ask


@functools.cache
def _chances_of_lowest(stock: int, drawn: int) -> list[float]:
    """For each place in a sorted stock, the chance that it holds the lowest of the cards drawn."""
    hands = math.comb(stock, drawn)
    return [math.comb(stock - 1 - place, drawn - 1) / hands for place in range(stock - drawn + 1)]


@dataclass(frozen=True, eq=False)
class Node:
    """A node never changes, so copies share it; moves return a new one.

    The engine deals a round as soon as the last one ends. Those cards are never shown: once the
    caller has dealt the round, the caller's cards take their place in the position.
    """

    batch: BatchEnv
    #: The cards that the caller has dealt for this round, seat by seat.
    dealt: tuple[int, ...] = ()

    @classmethod
    def first(cls, rules: Rules, observation: str) -> "Node":
        batch = BatchEnv.from_rules(rules, 1, observation=observation)
        batch.start(seed=0)
        return cls(batch)

    def __deepcopy__(self, memo: Any) -> "Node":
        return self

    @functools.cached_property
    def dealing(self) -> bool:
        rules = self.batch.rules
        return len(self.dealt) < rules.num_players * rules.hand_size

    @functools.cached_property
    def next_cards(self) -> dict[int, float]:
        """The chance of each card to be dealt next.

        Each hand is dealt in rising order, so one deal is one path through the tree.
        """
        if not self.dealing:
            raise StateError("No card is being dealt now. Check is_chance_node() first.")
        rules = self.batch.rules
        needed = rules.hand_size - len(self.dealt) % rules.hand_size
        floor = self.dealt[-1] if needed < rules.hand_size else -1
        stock = sorted(set(rules.deck[bisect.bisect(rules.deck, floor) :]).difference(self.dealt))
        return dict(zip(stock, _chances_of_lowest(len(stock), needed), strict=False))

    def after_card(self, card: int) -> "Node":
        if (card := parse_card(card)) not in self.next_cards:
            raise InputError(
                f"{CARD_NAMES[card]} ({card}) cannot be dealt next: each hand is dealt in rising "
                "order from the cards that are left. Take a card from chance_outcomes()."
            )
        after = Node(self.batch, (*self.dealt, card))
        if after.dealing:
            return after
        position = replace(self.batch.position(), hands=np.array([after._deal()]))
        batch = BatchEnv.from_position(position, seed=0, observation=self.batch.observation)
        return Node(batch, after.dealt)

    def after_picks(self, cards: list[int]) -> "Node":
        self.require_pick()
        batch = branch(self.batch)
        batch.advance([cards])
        return Node(batch, self.dealt if batch.turn else ())

    def require_pick(self) -> None:
        """Raise `StateError` unless the seats are to pick."""
        if self.batch.done:
            raise StateError("The game is over. Call new_initial_state() to start another.")
        if self.dealing:
            raise StateError("The deal is not finished. Apply chance outcomes until it is.")

    @functools.cached_property
    def hands(self) -> list[int]:
        """The card sets now held."""
        return self._deal() if self.dealing else self.batch.hands[0].tolist()

    def history(self) -> tuple[list[list[int]], list[list[list[int]]]]:
        """As `BatchEnv.history`."""
        deals, picks = self.batch.history()
        return [*deals[:-1], self._deal()], picks

    def view(self, seat: int) -> View:
        """What `seat` knows. During a deal its hand is the cards that it has so far."""
        view = self.batch.view(seat)
        return replace(view, hands=np.array([[self._deal()[seat]]])) if self.dealing else view

    @functools.cached_property
    def observations(self) -> np.ndarray:
        """(players, features) what each seat's `view` observes."""
        if not self.dealing:
            return self.batch.observe()[0][0]
        views = map(self.view, range(self.batch.num_players))
        return np.vstack([view.observe(self.batch.observation) for view in views])

    def ask(self, policy: Policy, name: str, seat: int, rng: np.random.Generator) -> int:
        """A policy's legal pick for `seat`."""
        self.require_pick()
        return int(ask(policy, name, self.batch, seat, rng)[0])

    def __str__(self) -> str:
        lines = []
        for number, (deal, picks) in enumerate(zip(*self.history(), strict=True)):
            lines.append(f"round {number} deal: " + " | ".join(map(set_names, deal)))
            for turn, cards in enumerate(picks):
                lines.append(f"turn {turn} picks: " + " ".join(CARD_NAMES[c] for c in cards))
        return "\n".join([*lines, f"totals: {self.batch.scores[0].tolist()}"])

    def _deal(self) -> list[int]:
        hands, size = [0] * self.batch.num_players, self.batch.rules.hand_size
        for place, card in enumerate(self.dealt):
            hands[place // size] |= 1 << card
        return hands
