"""Write the tables on `rivals-v1` in docs/results/search.md from their JSON."""

import itertools
from typing import Any

import numpy as np
from pages import ROOT, script, table

from cascade_env import BatchEnv, OpponentModel, Population, View, load_policy
from cascade_env.agents.opponent_model import STRANGER
from cascade_env.engine.bits import to_planes
from cascade_env.game.cards import KIND_OF
from cascade_env.policies.seating import Seating
from cascade_env.search.reading import Reader, all_suspects
from cascade_env.search.rivals import Rivals
from cascade_env.search.suspects import Answers, by_group, evidence

RESULTS, PAGE = ROOT / "benchmarks/results/model.json", ROOT / "docs/results/search.md"
SIZES, BANDS = (3, 4, 5, 6), (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.001)
ROUNDS = 5
#: The opponents of the calibration, and their shares of the games.
OPPONENTS = {"valid-v2": 3, "ppo-v0": 1, "heuristic": 1, "greedy": 1}


def seated(opponent: Any, players: int, games: int, rounds: int = 1) -> tuple[BatchEnv, Seating]:
    batch, rng = BatchEnv(games, players, rounds=rounds), np.random.default_rng(players)
    batch.start(int(rng.integers(1 << 62)))
    return batch, Seating.of(["ppo-v1"] + [opponent] * (players - 1), games, [rng] * players)


def log_losses(players: int, games: int = 300) -> dict[str, Any]:
    """Of the picks of valid-v2, by card class: the model's by rounds seen, and the members' own."""
    batch, seating = seated(Population("valid-v2"), players, games, ROUNDS)
    reader = Rivals("ppo-v1", OpponentModel.load("rivals-v1")).reader(batch.rules)
    by_round: list[list[float]] = [[] for _ in range(ROUNDS)]
    own: list[float] = []
    while not batch.done:
        picks = seating.picks(batch)
        for seat in range(1, players) if batch.turn < batch.rules.hand_size - 1 else ():
            view, cards = batch.view(seat), picks[:, seat].copy()
            copies = (view.action_mask * np.equal(KIND_OF, KIND_OF[cards, None])).sum(axis=1)
            expected = predicted(reader, batch.view(0), view, seat, cards)
            by_round[batch.round].append(-np.log(copies * expected).mean())
            members: list[Any] = [seating.roster.policies[one] for one in seating.lineup[:, seat]]
            true = [one.probabilities(view[g])[0, cards[g]] for g, one in enumerate(members)]
            own.append(-np.log(copies * true).mean())
        batch.advance(picks)
    return {"by_rounds_seen": np.mean(by_round, axis=1).tolist(), "own": np.mean(own).item()}


def predicted(reader: Reader, own: View, theirs: View, seat: int, cards: np.ndarray) -> np.ndarray:
    """The chance of an opponent's cards, by what the finished rounds have told seat 0."""
    posterior, games = reader.after_rounds(own), np.arange(len(own))
    chances, hands = reader.models.all_chances(theirs), theirs.hand
    answers = Answers(chances, by_group(chances, hands), games, hands, cards, games)
    return evidence(posterior, games, all_suspects(reader.models, posterior), answers, seat).sum(1)


def calibration(players: int, games: int = 100) -> dict[str, list[list[float] | None]]:
    """By band: the mean chance that adaptive-v1 states, and how often the thing is true."""
    player: Any = load_policy("adaptive-v1")
    found: dict[str, list[np.ndarray]] = {"cards": [], "models": []}
    for opponent, share in OPPONENTS.items():
        batch, seating = seated(opponent, players, share * games)
        for _ in range(3 * batch.rules.hand_size // 4):
            batch.advance(seating.picks(batch))
        belief = player.belief(batch.view(0), np.random.default_rng(0))
        name = opponent if opponent in belief.names else STRANGER
        is_it = np.broadcast_to(np.equal(belief.names, name), belief.models.shape)
        held = to_planes(batch.piles[:, 1:].ravel())
        found["cards"].append(np.array([belief.piles.ravel(), held.ravel()]))
        found["models"].append(np.array([belief.models.ravel(), is_it.ravel()]))
    means = {}
    for name, parts in found.items():
        said, _ = pairs = np.hstack(parts)
        bands = [(said > 0) & (said >= a) & (said < b) for a, b in itertools.pairwise(BANDS)]
        means[name] = [
            pairs[:, band].mean(axis=1).tolist() if band.any() else None for band in bands
        ]
    return means


def tables(results: dict[str, Any]) -> dict[str, str]:
    rows = [
        [label, size, *("{:.0%}: {:.0%}".format(*pair) if pair else "" for pair in found[key])]
        for label, key in (("A card is in a pile", "cards"), ("Who an opponent is", "models"))
        for size, found in results.items()
    ]
    bands = (f"{low:.0%} to {high:.0%}" for low, high in itertools.pairwise(BANDS))
    losses = (
        [size, *(f"{loss:.2f}" for loss in [*found["by_rounds_seen"], found["own"]])]
        for size, found in results.items()
    )
    seen = ["No round seen", *map(str, range(1, ROUNDS))]
    return {
        "log-loss": table(losses, ["Players", *seen, "The members' entropy"]),
        "calibration": table(rows, ["Belief", "Players", *bands]),
    }


def measure() -> dict[int, Any]:
    return {size: log_losses(size) | calibration(size) for size in SIZES}


if __name__ == "__main__":
    script(__doc__, PAGE, RESULTS, measure, tables)
