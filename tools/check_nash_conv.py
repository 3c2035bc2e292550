"""Compare `cascade_env.exact.nash_conv` with OpenSpiel's, which walks the unmerged tree.

python tools/check_nash_conv.py greedy --deck tiny
"""

from typing import Any

import click
import pyspiel
from open_spiel.python.algorithms import exploitability

from cascade_env.envs.openspiel import CascadePolicy
from cascade_env.exact import nash_conv


class Remembering(CascadePolicy):
    """Asks once per information state, and spares OpenSpiel the picks of chance 0.

    That is sound in the turn-based game only: in the simultaneous one, OpenSpiel takes the best
    responder's choices from this list too.
    """

    def __init__(self, game: Any, policy: Any) -> None:
        super().__init__(game, policy)
        self._known: dict[tuple[bytes, bytes], dict[int, float]] = {}

    def action_probabilities(self, state: Any, player_id: int | None = None) -> dict[int, float]:
        view = state.simultaneous_game_state().view(state.current_player())
        key = view.hands.tobytes(), view.picks.tobytes()
        if key not in self._known:
            chances = super().action_probabilities(state, player_id)
            self._known[key] = {card: chance for card, chance in chances.items() if chance}
        return self._known[key]


@click.command(help=__doc__)
@click.argument("policy")
@click.option("--deck", default="tiny", show_default=True)
def main(policy: str, deck: str) -> None:
    ours = nash_conv(policy, deck).nash_conv
    click.echo(f"cascade_env {ours:.12f}")
    game = pyspiel.load_game_as_turn_based("cascade", {"players": 3, "deck": deck})
    theirs = exploitability.nash_conv(game, Remembering(game, policy))
    click.echo(f"OpenSpiel   {theirs:.12f}")
    if abs(ours - theirs) > 1e-6:
        raise click.ClickException("The two differ.")


if __name__ == "__main__":
    main()
