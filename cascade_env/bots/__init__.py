"""Scripted and searching players. Each works from a `View` alone, and its play never changes."""

from collections.abc import Callable

from cascade_env.bots.heuristic import HeuristicBot
from cascade_env.bots.search.bot import SearchBot
from cascade_env.bots.simple import GreedyBot, RandomBot
from cascade_env.bots.specialists import ClubsBot, DiamondsBot, FacesBot, HeartsBot, SpadesBot
from cascade_env.engine.policy import Policy

#: Every bot by name. A spec such as `search:samples=256` passes whole-number keyword arguments.
BOTS: dict[str, Callable[..., Policy]] = {
    "random": RandomBot,
    "greedy": GreedyBot,
    "heuristic": HeuristicBot,
    "search": SearchBot,
    "clubs": ClubsBot,
    "diamonds": DiamondsBot,
    "hearts": HeartsBot,
    "spades": SpadesBot,
    "faces": FacesBot,
}
#: Weakest first.
LADDER = ("random", "greedy", "heuristic", "search")
SPECIALISTS = ("clubs", "diamonds", "hearts", "spades", "faces")
