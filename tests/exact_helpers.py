"""Policies with known quirks, a best response by brute force, and any player's exact value."""

import itertools
import math

import numpy as np

from cascade_env import Population, Rules, View
from cascade_env.engine.sampling import sample_rows
from cascade_env.engine.scoring import points_by_source
from cascade_env.exact.plays import add_payoffs, list_plays
from cascade_env.exact.tree import Tree, spans
from cascade_env.game.cards import KIND_CARDS, KIND_OF


class WithProbabilities:
    """A policy from `weights(view)`, (B, 52) or (52,), which need not sum to 1."""

    def __init__(self, weights):
        self.weights = weights

    def probabilities(self, view):
        weights = self.weights(view) * view.action_mask
        return weights / weights.sum(axis=1, keepdims=True)

    def __call__(self, view, rng):
        return sample_rows(self.probabilities(view), rng.random(len(view)))


def arbitrary(seed, alike, scale=1.0):
    """A mixed policy that depends on all that it has seen: on kinds if `alike`, else on cards."""
    rng = np.random.default_rng(seed)
    label = KIND_OF if alike else np.arange(52)
    seen, took = rng.normal(0, scale, (2, 17, 52, 52))[:, :, label][:, :, :, label]

    def weights(view):
        held = view.hands[:, :, None] >> np.arange(52) & 1
        logits = sum(held[:, turn] @ seen[turn] for turn in range(view.turn + 1))
        logits += sum(took[turn, view.picks[:, turn]] for turn in range(view.turn))
        for turn, place in np.ndindex(view.table_picks.shape[1:]):
            logits += took[4 + 3 * place + turn, view.table_picks[:, turn, place]]
        return np.exp(logits)

    return WithProbabilities(weights)


def lowest_of_any_kind():
    """Its chance of each kind depends on kinds alone, but it takes the kind's lowest card."""
    cards = 1 << np.arange(52)
    lower = KIND_CARDS[KIND_OF] & (cards - 1)
    return WithProbabilities(lambda view: view.hand[:, None] & lower == 0)


def brute_force(policy, deck, players=3, reward="win", seat=1, **variant):
    """The policy's value and a best response's, from every order in which cards can be picked."""
    rules = Rules(players, deck=deck, **variant)
    size = rules.hand_size
    orders = itertools.permutations(rules.deck, players * size)
    picks = np.fromiter(itertools.chain.from_iterable(orders), np.int64).reshape(-1, size, players)
    hands = 1 << picks  # a hand is its pick, and what the seat to the left holds next
    for turn in reversed(range(size - 1)):
        hands[:, turn] |= np.roll(hands[:, turn + 1], -1, axis=1)

    mixture = policy if isinstance(policy, Population) else Population([policy])
    states = []
    own = np.ones(len(picks))
    others = np.full(len(picks), math.factorial(size) ** players / len(picks))
    for asked in range(players):
        state = np.zeros(len(picks), np.int64)
        by_member = np.outer(mixture.weights, np.ones(len(picks)))  # the draw is a chance move
        for turn in range(size - 1):
            held = np.unique(hands[:, turn, asked], return_inverse=True)[1]
            key = state * (held.max() + 1) + held
            _, rows, state = np.unique(key, return_index=True, return_inverse=True)
            table = np.roll(picks[rows, :turn], -asked, axis=2)
            own_history = hands[rows, : turn + 1, asked], table[..., 0]
            view = View.first_round(rules, *own_history, table if rules.face_up else ())
            for chances, member in zip(by_member, mixture.policies, strict=True):
                chances *= member.probabilities(view)[state, picks[:, turn, asked]]
            if asked == seat:
                states.append(state)
            for shown in range(players) if rules.face_up else [asked]:
                state = 52 * state + picks[:, turn, shown]
        (own if asked == seat else others)[:] *= by_member.sum(axis=0)

    scores = points_by_source((1 << picks).sum(axis=1)).sum(axis=2)
    top = scores == scores.max(axis=1, keepdims=True)
    paid = {
        "win": top[:, seat] / top.sum(axis=1),
        "score": scores[:, seat],
        "margin": scores[:, seat] - np.delete(scores, seat, axis=1).mean(axis=1),
    }
    earned = others * paid[reward]
    value = earned @ own
    for turn in reversed(range(size - 1)):
        totals = np.full((states[turn].max() + 1, 52), -np.inf)
        pairs = states[turn], picks[:, turn, seat]
        totals[pairs] = 0
        np.add.at(totals, pairs, earned)
        earned = earned * (totals.argmax(axis=1)[states[turn]] == picks[:, turn, seat])
    return value, earned.sum()


def exact_value(player, policy, rules):
    """Seat 0's win share among `policy`, with `player` asked once in each merged state."""
    tree, rng = Tree(rules, merged=True), np.random.default_rng(0)
    theirs, ours = np.zeros((2, tree.num_sequences))
    theirs[0] = ours[0] = 1
    for turn, level in enumerate(tree.turns):
        states = np.arange(level.start, level.stop)
        view, first = _views(tree, states, turn), tree.index.first
        rows, sequences = spans(first[states], first[states + 1])
        groups = (tree.index.group[sequences, None] >> np.arange(52)) & 1
        theirs[sequences] = (policy.probabilities(view)[rows] * groups).sum(axis=1)
        reached = np.flatnonzero(ours[tree.parent[states]])
        cards = np.zeros(len(states), np.int64)
        cards[reached] = player(view[reached], rng)
        ours[sequences] = groups[np.arange(len(rows)), cards[rows]] * np.isin(rows, reached)
    reach, payoffs = tree.reach(theirs), np.zeros(tree.num_sequences)
    for plays in list_plays(tree, "win", reach > 0):
        add_payoffs(plays.ends, plays.payoff, reach, payoffs)
    return payoffs @ tree.reach(ours)


def _views(tree, states, turn):
    hands, picks = [tree.hand[states]], np.empty((len(states), turn), np.int64)
    for past in reversed(range(turn)):
        sequences = tree.parent[states]
        states = tree.owner[sequences]
        alike = tree.hand[states] & tree.index.group[sequences]
        hands.insert(0, tree.hand[states])
        picks[:, past] = np.log2(alike & -alike)
    return View.first_round(tree.rules, np.stack(hands, axis=1), picks)
