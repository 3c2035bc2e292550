"""Readable playthroughs of game version 0. Run this file to print them; see test_playthroughs."""

import hashlib

import gymnasium
import numpy as np

import cascade_env
from reference import DECK, TABLE_SIZES

KINDS = {"minimal": "score", "memory": "win", "history": "margin"}


def digest(arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:8]


def names(flags):
    return " ".join(DECK[card] for card in np.flatnonzero(flags))


def deal_lines(env):
    state, places = env.state(), cascade_env.state_sections()
    for agent, hand in zip(env.agents, state[places["hands"]].reshape(6, 52), strict=False):
        yield f"{agent} is dealt {names(hand)}"
    yield f"kitty: {names(state[places['kitty']]) or 'none'}"


def match_lines(players):
    """One match, played in step in three environments that cover each observation and reward."""
    envs = [
        cascade_env.parallel_env(players, rounds=2, observation=kind, reward=reward)
        for kind, reward in KINDS.items()
    ]
    env, rng = envs[0], np.random.default_rng(players)
    results = [one.reset(seed=players) for one in envs]
    bots = {
        agent: cascade_env.load_policy("random" if seat % 2 else "greedy")
        for seat, agent in enumerate(env.agents)
    }

    def digests():
        seen = [[one["observation"] for one in result[0].values()] for result in results]
        return "  ".join(map(digest, [*seen, [env.state()]]))

    yield f"{players} players, seed {players}. Even seats are greedy, odd seats random."
    yield "Each turn shows the picks, then digests of the observations and state before them."
    for round_index in range(2):
        yield f"\nRound {round_index}"
        yield from deal_lines(env)
        yield f"turn  {'picks':{4 * players}} minimal   memory    history   state"
        piles = [[] for _ in bots]
        for turn in range(env.rules.hand_size):
            cards = {agent: bot(env.view(agent), rng)[0] for agent, bot in bots.items()}
            yield f"{turn:4}  {''.join(f'{DECK[card]:4}' for card in cards.values())} {digests()}"
            results = [one.step(cards) for one in envs]
            for pile, card in zip(piles, cards.values(), strict=True):
                pile.append(card)
        for agent, points in zip(bots, cascade_env.breakdown(piles), strict=True):
            yield f"{agent} scores " + ", ".join(f"{key} {n}" for key, n in points.items())
        for reward, result in zip(KINDS.values(), results, strict=True):
            yield f"{reward} rewards: " + " ".join(f"{paid:.2f}" for paid in result[1].values())
    yield f"\ntotals: {[info['score'] for info in results[0][4].values()]}"
    yield f"final digests: {digests()}"
    yield "\nThe next reset, without a seed"
    env.reset()
    yield from deal_lines(env)


def gymnasium_lines(players):
    yield "\nCascade-v0, three tables: the learner takes its lowest card, against greedy"
    env = gymnasium.make_vec("Cascade-v0", 3, num_players=players)
    observations, _ = env.reset(seed=players)
    for _ in range(env.rules.length):
        observations, *_, infos = env.step(observations["action_mask"].argmax(axis=1))
    yield f"totals: {infos['scores'].tolist()}"


def playthrough(players):
    return "\n".join([*match_lines(players), *gymnasium_lines(players)]) + "\n"


if __name__ == "__main__":
    print("".join(map(playthrough, TABLE_SIZES)), end="")
