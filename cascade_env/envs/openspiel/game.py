"""The OpenSpiel game and its states. The rules are `BatchEnv`'s."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cascade_env.engine.batch import REWARDS
from cascade_env.engine.scoring import own_points_of, returns_of
from cascade_env.engine.view import View
from cascade_env.engine.worlds import sample_worlds
from cascade_env.envs.openspiel.node import Node
from cascade_env.envs.openspiel.observers import EnvObserver, HistoryObserver
from cascade_env.errors import InputError, StateError, check_choice, check_int, quoted, require
from cascade_env.game.cards import FULL_DECK, NUM_CARDS, card_name, cards_in, set_names
from cascade_env.game.layouts import check_kind, layout_of
from cascade_env.game.rules import MAX_PLAYERS, MIN_PLAYERS, STANDARD, Rules

if TYPE_CHECKING:
    import pyspiel
else:
    pyspiel = require("pyspiel", "openspiel", "The OpenSpiel game")

#: OpenSpiel has no None, and cannot read an empty value back from a game's string.
_ALL_CARDS = "full"
_DEFAULTS: dict[str, Any] = {
    "players": 4,
    "rounds": 1,
    "deck": _ALL_CARDS,
    "reward": "win",
    "observation": "memory",
    "version": 0,
    **STANDARD,
}
_LEAST_POINTS, _MOST_FOR_DIAMONDS = -5, 10


def _game_type(reward: str) -> "pyspiel.GameType":
    kinds = pyspiel.GameType
    return kinds(
        short_name="cascade",
        long_name="Cascade",
        dynamics=kinds.Dynamics.SIMULTANEOUS,
        chance_mode=kinds.ChanceMode.EXPLICIT_STOCHASTIC,
        information=kinds.Information.IMPERFECT_INFORMATION,
        utility={
            "win": kinds.Utility.CONSTANT_SUM,
            "score": kinds.Utility.GENERAL_SUM,
            "margin": kinds.Utility.ZERO_SUM,
        }[reward],
        reward_model=kinds.RewardModel.TERMINAL if reward == "win" else kinds.RewardModel.REWARDS,
        max_num_players=MAX_PLAYERS,
        min_num_players=MIN_PLAYERS,
        provides_information_state_string=True,
        provides_information_state_tensor=True,
        provides_observation_string=True,
        provides_observation_tensor=True,
        parameter_specification=_DEFAULTS,
    )


def _utilities(rules: Rules, reward: str) -> tuple[float, float, float | None]:
    """Bounds on a seat's return, and the sum over seats where that is fixed."""
    if reward == "win":
        return 0.0, 1.0, 1.0
    # No pile outscores the whole deck.
    most = rules.rounds * (int(own_points_of(np.array([rules.deck_set]))[0]) + _MOST_FOR_DIAMONDS)
    least = rules.rounds * _LEAST_POINTS
    return (least, most, None) if reward == "score" else (least - most, most - least, 0.0)


class CascadeGame(pyspiel.Game):
    """What `pyspiel.load_game("cascade", params)` returns. An action is a card.

    Args:
        params: Any of `players`, `rounds`, `deck`, `reward`, `observation`, `version`,
            `max_hand` and `face_up`.
    """

    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        options = _DEFAULTS | {
            check_choice("A parameter", key, _DEFAULTS): value
            for key, value in (params or {}).items()
        }
        deck = options["deck"]
        if isinstance(deck, str) and deck.strip().lower() == _ALL_CARDS:
            deck = None
        variant = {key: options[key] for key in STANDARD}
        rules = Rules(options["players"], options["rounds"], deck, options["version"], **variant)
        reward = check_choice("reward", options["reward"], REWARDS)
        observation = check_kind(options["observation"])
        least, most, total = _utilities(rules, reward)
        info = pyspiel.GameInfo(
            num_distinct_actions=NUM_CARDS,
            max_chance_outcomes=NUM_CARDS,
            num_players=rules.num_players,
            min_utility=least,
            max_utility=most,
            utility_sum=total,
            max_game_length=rules.length,
        )
        # Spelled so that the game's string, where commas separate parameters, loads it again.
        cards = _ALL_CARDS if rules.deck_set == FULL_DECK else set_names(rules.deck_set)
        values = rules.num_players, rules.rounds, cards, reward, observation, rules.version
        spelled = dict(zip(_DEFAULTS, (*values, rules.max_hand, rules.face_up), strict=True))
        super().__init__(_game_type(reward), info, spelled)
        self.rules, self.reward = rules, reward
        self._observation, self._first = observation, Node.first(rules, observation)

    def __reduce__(self) -> tuple[Any, ...]:
        return CascadeGame, (self.get_parameters(),)

    def new_initial_state(self) -> "CascadeState":
        return CascadeState(self, self._first)

    def max_chance_nodes_in_history(self) -> int:
        return self.rules.length * self.rules.num_players

    def make_py_observer(
        self, iig_obs_type: Any = None, params: Any = None
    ) -> EnvObserver | HistoryObserver:
        if params is None and isinstance(iig_obs_type, dict):  # as `make_observer(params)` calls
            iig_obs_type, params = None, iig_obs_type
        if params:
            raise InputError(f"Cascade's observers take no parameters, not {quoted(params)}.")
        kind = iig_obs_type or pyspiel.IIGObservationType(perfect_recall=False)
        private = {
            pyspiel.PrivateInfoType.NONE: 0,
            pyspiel.PrivateInfoType.SINGLE_PLAYER: 1,
            pyspiel.PrivateInfoType.ALL_PLAYERS: self.rules.num_players,
        }[kind.private_info]
        if kind.public_info and private == 1 and not kind.perfect_recall:
            return EnvObserver(layout_of(self._observation, self.rules.face_up))
        return HistoryObserver(self.rules, kind.perfect_recall, kind.public_info, private)


class CascadeState(pyspiel.State):
    """Chance deals a round card by card, and then all seats pick at once at every turn.

    A refused action changes nothing.
    """

    def __init__(self, game: CascadeGame, position: Node) -> None:
        super().__init__(game)
        self.position, self._reward = position, game.reward
        self._returns = self._rewards = (0.0,) * game.rules.num_players

    @property
    def rules(self) -> Rules:
        return self.position.batch.rules

    def view(self, player: int) -> View:
        """What one seat knows, to hand to any Cascade policy.

        Args:
            player: The seat.

        Returns:
            A view of one game.
        """
        return self.position.view(self._seat(player))

    def resample_from_infostate(
        self, player_id: int, probability_sampler: Callable[[], float]
    ) -> "CascadeState":
        """A state that the player cannot tell from this one, uniformly, with its whole history.

        Args:
            player_id: The seat whose knowledge is kept.
            probability_sampler: It gives random numbers from 0 to 1.

        Returns:
            A new state.
        """
        if self.position.dealing and not self.is_terminal():
            raise StateError("A deal is under way. Resample once its chance outcomes are applied.")
        view, size = self.view(player_id), self.rules.hand_size
        rng = np.random.default_rng([int(probability_sampler() * 2**32) for _ in range(2)])
        worlds, state = sample_worlds(view, 1, rng), self.get_game().new_initial_state()
        for index, deal in enumerate(worlds.deals[:, 0]):  # in which the player is seat 0
            for card in np.roll(deal, player_id, axis=0).ravel().tolist():
                state.apply_action(card)
            for cards in worlds.picks[index * size : (index + 1) * size, 0]:
                state.apply_actions(np.roll(cards, player_id).tolist())
        return state

    def current_player(self) -> int:
        if self.position.batch.done:
            return pyspiel.PlayerId.TERMINAL
        return pyspiel.PlayerId.CHANCE if self.position.dealing else pyspiel.PlayerId.SIMULTANEOUS

    def is_terminal(self) -> bool:
        return self.position.batch.done

    def chance_outcomes(self) -> list[tuple[int, float]]:
        return list(self.position.next_cards.items())

    def rewards(self) -> list[float]:
        """What the last picks paid. It stands through the deal that follows them."""
        return list(self._rewards)

    def returns(self) -> list[float]:
        return list(self._returns)

    def __str__(self) -> str:
        return str(self.position)

    def _seat(self, player: int) -> int:
        return check_int("player", player, 0, self.rules.num_players - 1)

    def _legal_actions(self, player: int) -> list[int]:
        if player == pyspiel.PlayerId.SIMULTANEOUS:
            raise InputError("All seats pick at once here, so name one: legal_actions(player).")
        return cards_in(self.position.hands[self._seat(player)])

    def _apply_action(self, action: int) -> None:
        if not self.position.dealing:
            self.position.require_pick()
            raise InputError("All seats pick at once here. Call apply_actions with one card each.")
        self.position = self.position.after_card(action)

    def _apply_actions(self, actions: list[int]) -> None:
        self.position = position = self.position.after_picks(actions)
        self._rewards = (0.0,) * len(actions)
        if position.batch.done or (position.dealing and self._reward != "win"):
            returns = returns_of(position.batch.scores, self._reward)[0]
            self._rewards = tuple((returns - self._returns).tolist())
            self._returns = tuple(returns.tolist())

    def _action_to_string(self, player: int, action: int) -> str:
        return "deal " * (player == pyspiel.PlayerId.CHANCE) + card_name(action)


pyspiel.register_game(_game_type(_DEFAULTS["reward"]), CascadeGame)
