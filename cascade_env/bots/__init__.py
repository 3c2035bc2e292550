"""Scripted and searching players. Each works from a `View` alone, and its play never changes."""

from collections.abc import Callable

from cascade_env.bots import simple
from cascade_env.bots.heuristic import HeuristicBot
from cascade_env.bots.search.bot import SearchBot
from cascade_env.engine.policy import Policy

#: Every bot by name. A spec such as `search:samples=256` passes whole-number keyword arguments.
BOTS: dict[str, Callable[..., Policy]] = {
    "random": simple.RandomBot,
    "greedy": simple.GreedyBot,
    "heuristic": HeuristicBot,
    "search": SearchBot,
    "clubs": simple.ClubsBot,
    "diamonds": simple.DiamondsBot,
    "hearts": simple.HeartsBot,
    "spades": simple.SpadesBot,
    "faces": simple.FacesBot,
}
#: Weakest first.
LADDER = ("random", "greedy", "heuristic", "search")
SPECIALISTS = ("clubs", "diamonds", "hearts", "spades", "faces")
