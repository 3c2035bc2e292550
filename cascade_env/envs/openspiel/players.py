"""Cascade's policies as OpenSpiel's bots and policies."""

from typing import TYPE_CHECKING, Any

from cascade_env._support.seeding import derive_rng
from cascade_env.engine.asking import ask_probabilities, require_probabilities
from cascade_env.envs.openspiel.game import CascadeState, pyspiel
from cascade_env.errors import InputError, check_int, quoted, require
from cascade_env.game.rules import Rules
from cascade_env.policies import PolicySpec, check_rules, load_policy, policy_name

if TYPE_CHECKING:
    from open_spiel.python.policy import Policy as _Policy
else:
    _Policy = require("open_spiel.python.policy", "openspiel", "The OpenSpiel game").Policy


class CascadeBot(pyspiel.Bot):
    """Any Cascade policy as an OpenSpiel bot in one seat. It is shown that seat's view only.

    Args:
        game: Cascade, or its turn-based form.
        player_id: Its seat.
        policy: Anything that `load_policy` takes.
        seed: It fixes the policy's random choices.
    """

    def __init__(
        self, game: Any, player_id: int, policy: PolicySpec, seed: int | None = None
    ) -> None:
        super().__init__()
        rules = _rules_of(game)
        self._seat = check_int("player_id", player_id, 0, rules.num_players - 1)
        self._policy, self._name = load_policy(policy), policy_name(policy)
        self._rng = derive_rng(seed, "openspiel", self._seat)
        check_rules(self._policy, rules)

    def player_id(self) -> int:
        return self._seat

    def restart_at(self, state: Any) -> None:
        """Nothing to do: a view has perfect recall."""

    def step(self, state: Any) -> int:
        return _simultaneous(state).position.ask(self._policy, self._name, self._seat, self._rng)


class CascadePolicy(_Policy):
    """A Cascade policy that has `probabilities`, as an OpenSpiel policy for all seats.

    Args:
        game: Cascade, or its turn-based form.
        policy: Anything that `load_policy` takes.
    """

    def __init__(self, game: Any, policy: PolicySpec) -> None:
        rules = _rules_of(game)
        super().__init__(game, list(range(rules.num_players)))
        self._policy, self._name = load_policy(policy), policy_name(policy)
        require_probabilities(
            self._policy, self._name, "An OpenSpiel policy", "seat it as a CascadeBot"
        )
        check_rules(self._policy, rules)

    def action_probabilities(self, state: Any, player_id: int | None = None) -> dict[int, float]:
        """The chance of every card in the player's hand, those of chance 0 included.

        Args:
            state: A state at which the seats pick.
            player_id: The seat. In the turn-based form, None is the one whose turn it is.

        Returns:
            Each card's probability.
        """
        inner = _simultaneous(state)
        inner.position.require_pick()
        if player_id is None and state.is_simultaneous_node():
            raise InputError("All seats pick at once here, so give a player_id.")
        seat = state.current_player() if player_id is None else player_id
        chances = ask_probabilities(self._policy, self._name, inner.view(seat))[0].tolist()
        return {card: chances[card] for card in inner.legal_actions(seat)}


def _rules_of(game: Any) -> Rules:
    root = game.new_initial_state() if isinstance(game, pyspiel.Game) else game
    return _simultaneous(root).rules


def _simultaneous(state: Any) -> CascadeState:
    """The state itself, or the one inside a turn-based state, which holds no pending picks.

    An inner state lives only as long as the outer one.
    """
    if isinstance(state, pyspiel.TurnBasedSimultaneousState):
        state = state.simultaneous_game_state()
    if not isinstance(state, CascadeState):
        game = str(state.get_game()) if isinstance(state, pyspiel.State) else state
        raise InputError(
            f"{quoted(game)} is not Cascade. Use pyspiel.load_game('cascade') or "
            "pyspiel.load_game_as_turn_based('cascade'), and their states."
        )
    return state
