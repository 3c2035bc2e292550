"""The exact best response to a table of one policy, or of one population."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from cascade_env.engine.asking import require_probabilities
from cascade_env.errors import InputError, check_choice, plain
from cascade_env.exact import size
from cascade_env.exact.plays import add_payoffs, list_plays
from cascade_env.exact.reading import merge_strategy, read_strategy
from cascade_env.exact.tabular import TablePolicy
from cascade_env.exact.tree import Tree
from cascade_env.game.rules import MAX_TURNS, REWARDS, Rules
from cascade_env.policies import check_rules, policy_name
from cascade_env.policies.population import Member, Opponent, load_opponent, members_of


@dataclass(frozen=True)
class NashConv:
    """How far a table of one policy is from an equilibrium, in units of the reward."""

    #: The sum over seats of what each gains by a best response. The seats all gain the same.
    nash_conv: float
    #: A seat's expected reward when all play the policy.
    value: float
    #: A seat's expected reward when it alone plays `best_response`.
    best_response_value: float
    best_response: TablePolicy
    #: Whether the policy treats cards of a kind alike, so that they were merged.
    merged: bool
    #: The size of the game as it was solved. Information states are one seat's, with a choice.
    information_states: int
    terminal_histories: int


def nash_conv(
    policy: Opponent,
    deck: Any = "small",
    *,
    num_players: int | None = None,
    max_hand: int = MAX_TURNS,
    face_up: bool = False,
    reward: str = "win",
    progress: bool = False,
) -> NashConv:
    """The exact NashConv of a policy in every seat, for one round with a small deck.

    Of a population, each seat draws a member for the round. The best response knows the members and
    their weights, but not the draws.

    Args:
        policy: A `Population`, or anything that `load_policy` takes. It needs `probabilities`.
        deck: The name of a small deck, or a list of cards.
        num_players: The number of players. The default is 3, or 2 for the deck "duel".
        max_hand: The most cards in a hand.
        face_up: Whether each turn's picks are shown.
        reward: "win", "score" or "margin".
        progress: Whether to show a progress bar in a terminal.

    Returns:
        The NashConv, and a best response.

    Raises:
        InputError: The game is too large. The message gives its size.
    """
    rules = size.small_game(deck, num_players, max_hand=max_hand, face_up=face_up)
    reward = check_choice("reward", reward, REWARDS)
    size.check_size(rules)
    name, loaded = policy_name(policy), load_opponent(policy)
    members = [member for member in members_of(loaded, name) if member.weight]
    for member in members:
        other_way = "get a lower bound: cascade exploit without --exact"
        require_probabilities(member.policy, member.name, "An exact best response", other_way)
    check_rules(loaded, rules)

    tree, reach = _smallest_form(members, rules, progress)
    payoffs = np.zeros(tree.num_sequences)
    layout, hidden = "{l_bar}{bar}| {elapsed}<{remaining}", None if progress else True
    with tqdm(desc="Solving", total=1.0, leave=False, disable=hidden, bar_format=layout) as bar:
        for plays in list_plays(tree, reward, reach > 0):
            add_payoffs(plays.ends, plays.payoff, reach, payoffs)
            bar.update(min(plays.covered, 1 - bar.n))
    of_pick, of_state = tree.back_up(payoffs)
    best = tree.normalise((of_pick == of_state[tree.owner]).astype(np.float64))
    value, best_value = float(payoffs @ reach), float(of_pick[0])
    return NashConv(
        nash_conv=rules.num_players * max(best_value - value, 0.0),  # rounding may go below 0
        value=value,
        best_response_value=best_value,
        best_response=TablePolicy(tree, best, f"best response to {plain(name)}"),
        merged=tree.merged,
        information_states=tree.num_states if rules.hand_size > 1 else 0,
        terminal_histories=size.count_plays(rules, tree.merged),
    )


def _smallest_form(members: list[Member], rules: Rules, progress: bool) -> tuple[Tree, np.ndarray]:
    """The merged tree if every member is a strategy of it, or else the whole; and a seat's reach.

    A member is kept for the round, so it is the reaches that mix, and not the chances of each pick.
    """
    whole, merged = Tree(rules, merged=False), Tree(rules, merged=True)
    reaches = {tree: np.zeros(tree.num_sequences) for tree in (whole, merged)}
    for name, policy, weight in members:
        strategy = read_strategy(policy, name, whole, progress)
        reaches[whole] += weight * whole.reach(strategy)
        if merged in reaches and (shorter := merge_strategy(strategy, whole, merged)) is not None:
            reaches[merged] += weight * merged.reach(shorter)
            continue
        reaches.pop(merged, None)
        if (plays := size.count_plays(rules, merged=False)) > size.MAX_PLAYS:
            raise InputError(
                f"The policy {plain(name)} tells numbered cards of a suit apart, so they cannot be "
                f"merged, and the game is then too large to solve exactly: {size.about(plays)} "
                f"terminal histories (the limit is {size.MAX_PLAYS:,}). {size.USE_A_SMALL_DECK}"
            )
    tree = merged if merged in reaches else whole
    return tree, reaches[tree]
