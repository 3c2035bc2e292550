"""Counterfactual regret minimisation over the whole merged tree."""

from typing import Any

import numpy as np
from tqdm import trange

from cascade_env._support.resources import check_memory
from cascade_env.errors import check_choice, check_int
from cascade_env.exact.plays import add_payoffs, list_plays
from cascade_env.exact.size import MAX_CFR_PLAYS, check_size, count_plays, small_game
from cascade_env.exact.tabular import TablePolicy
from cascade_env.exact.tree import Tree
from cascade_env.game.rules import MAX_TURNS, REWARDS


def cfr(
    deck: Any = "small",
    *,
    num_players: int | None = None,
    max_hand: int = MAX_TURNS,
    face_up: bool = False,
    reward: str = "win",
    iterations: int = 1000,
    progress: bool = False,
) -> TablePolicy:
    """Counterfactual regret minimisation in self-play, for one round with a small deck.

    It uses regret matching+, linear averaging and simultaneous updates, so all seats share one
    table. Nothing is sampled. CFR approaches an equilibrium at two players, unless the reward is
    "score". Otherwise it promises none: measure the result with `nash_conv`.

    Args:
        deck: The name of a small deck, or a list of cards.
        num_players: The number of players. The default is 3, or 2 for the deck "duel".
        max_hand: The most cards in a hand.
        face_up: Whether each turn's picks are shown.
        reward: "win", "score" or "margin".
        iterations: The number of passes over the whole tree.
        progress: Whether to show a progress bar in a terminal.

    Returns:
        The average policy.
    """
    rules = small_game(deck, num_players, max_hand=max_hand, face_up=face_up)
    reward = check_choice("reward", reward, REWARDS)
    iterations = check_int("iterations", iterations, 1)
    check_size(rules, MAX_CFR_PLAYS)
    needed = count_plays(rules, merged=True) * (4 * rules.num_players + 8)
    check_memory(needed, "CFR on this game", "Use a smaller deck.")

    tree = Tree(rules, merged=True)
    blocks = list(list_plays(tree, reward, np.ones(tree.num_sequences, bool)))
    regrets, average = np.zeros((2, tree.num_sequences))
    hidden = None if progress else True
    for iteration in trange(1, iterations + 1, desc="CFR", leave=False, disable=hidden):
        strategy = tree.normalise(regrets)
        reach, payoffs = tree.reach(strategy), np.zeros(tree.num_sequences)
        for plays in blocks:
            add_payoffs(plays.ends, plays.payoff, reach, payoffs)
        of_pick, of_state = tree.back_up(payoffs, strategy)
        regrets[1:] = np.maximum(regrets + of_pick - of_state[tree.owner], 0)[1:]
        average += iteration * reach
    return TablePolicy(tree, tree.normalise(average), "cfr")
