"""`Guided`, a policy made stronger by search."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cascade_env._support.seeding import check_rng
from cascade_env.agents.features import spread
from cascade_env.engine.bits import choose_from
from cascade_env.engine.history import check_view
from cascade_env.engine.policy import Policy, Traits, traits_of
from cascade_env.engine.sampling import cards_at
from cascade_env.engine.view import View
from cascade_env.engine.winning import match_temperature
from cascade_env.engine.worlds import draw_keys
from cascade_env.errors import InputError, check_flag, check_int
from cascade_env.game.cards import KIND_CARDS, KIND_OF, NUM_CARDS, NUM_KINDS, TASTES
from cascade_env.game.rules import Rules
from cascade_env.policies.spec import PolicySpec
from cascade_env.search.belief import Belief, Inference
from cascade_env.search.keys import likeliest_kinds
from cascade_env.search.lookahead import Lookahead, log_chances, softmax
from cascade_env.search.models import OWN, FittedModels
from cascade_env.search.reading import Reader
from cascade_env.search.rivals import Named, Rivals

#: The default worlds by table size. Large tables hide more cards and offer smaller gains.
WORLDS, MAX_WORLDS = {2: 192, 3: 192, 4: 192, 5: 256, 6: 256}, 65_536
OPTIONS, DEPTH, MAX_DEPTH = 6, 2, 4
#: A belief has this many times the particles of a pick. With fewer it is too sure at large tables.
_BELIEF_PARTICLES = 3
#: Games are searched together up to this many worlds or particles, which bounds the memory.
_WORLDS_AT_ONCE = 16_384


@dataclass(frozen=True, eq=False)
class Analysis:
    """What a search found in each of B games."""

    #: (B,) its picks.
    cards: np.ndarray
    #: (B, options) a card of each kind that it considered, the policy's likeliest first; then -1.
    options: np.ndarray
    #: (B, options) the mean smoothed chance of the match after each; NaN where none was played.
    wins: np.ndarray
    #: (B, 52) the distribution that each pick was drawn from, given the playouts: the policy's
    #: chances of the options, tilted towards those that won more.
    probabilities: np.ndarray


def check_budget(worlds: int | None, options: int, depth: int) -> tuple[int | None, int, int]:
    return (
        None if worlds is None else check_int("The search's worlds", worlds, 1, MAX_WORLDS),
        check_int("The search's options", options, 1, NUM_KINDS),
        check_int("The search's depth", depth, 1, MAX_DEPTH),
    )


class Guided:
    """Any policy that has `probabilities`, with a search on top. It is a policy itself.

    For each pick it infers the hidden picks and who its opponents are, plays the policy's likeliest
    picks out in shared worlds, and favours the one that does most for the match.

    Args:
        policy: Anything that `load_policy` takes.
        rivals: What the opponents may be. The default is the opponent model "rivals-v1". Give
            another `OpponentModel` or its file; or name one policy, a list of them, a dict of them
            with prior weights, or a population.
        worlds: The most playouts for each option. By default there are 192 up to four
            players and 256 at more, and half as many before a match's last round.
        options: How many of the policy's likeliest card classes it considers.
        depth: With this pick, how many of the seat's picks are searched, where enough worlds look
            alike to the seat.
        informed: Be shown each opponent's style, and model it as the one policy `rivals` in that
            style. This is a reference for adaptation, and results mark it.
        independent: Know that each seat draws its rival by itself. Otherwise the search allows for
            a table of copies.
    """

    def __init__(
        self,
        policy: PolicySpec,
        rivals: Named | None = None,
        *,
        worlds: int | None = None,
        options: int = OPTIONS,
        depth: int = DEPTH,
        informed: bool = False,
        independent: bool = False,
    ) -> None:
        self.worlds, self.options, self.depth = check_budget(worlds, options, depth)
        self._rivals = Rivals(policy, rivals, check_flag("independent", independent))
        informed = check_flag("informed", informed)
        if informed and (self._rivals.fitted or len(self._rivals.others) > 1):
            raise InputError("An informed search needs one policy as its rivals, such as ppo-v0.")
        players = self._rivals.policy, *(model for _, model in self._rivals.others)
        #: What it promises about itself.
        self.traits = Traits(
            mixes_seats=True,
            searches=True,
            informed=informed,
            ignores_past=informed and all(traits_of(one).ignores_past for one in players),
        )
        #: The policy that guides it.
        self.policy = self._rivals.policy
        #: Its opponent model, or None where the rivals are named.
        self.opponent_model = self._rivals.fitted
        self.name = f"guided:{self._rivals.name}"
        #: The players and the model that it holds.
        self.made_of = *players, self.opponent_model

    @property
    def models(self) -> list[tuple[str, Policy]]:
        """The names and policies of the rivals that were named, besides its own policy."""
        return self._rivals.others

    def check_rules(self, rules: Rules) -> None:
        """Raise an `InputError` if the policy, or a rival that was named, cannot play this game."""
        self._rivals.reader(rules)

    def __call__(self, view: View, rng: np.random.Generator) -> np.ndarray:
        return self.analyse(view, rng).cards

    def analyse(self, view: View, rng: np.random.Generator) -> Analysis:
        """The picks that a call makes, with the reasons.

        Args:
            view: One seat's view of B games.
            rng: The source of the search's random numbers.

        Returns:
            For each game, the pick and the options that it was compared with.
        """
        check_view(view)
        view.require_pick()
        check_rng(rng)
        streams, uniforms = draw_keys(rng, len(view)), rng.random(len(view))
        noise = rng.gumbel(size=(shape := (len(view), self.options)))
        by_option = np.full(shape, -1), np.full(shape, np.nan)
        found = Analysis(view.hand, *by_option, np.empty((len(view), NUM_CARDS)))
        for part in self._parts(view, self._particles(view)):
            arrays = self._search(view[part], streams[part], noise[part], uniforms[part])
            for whole, array in zip(vars(found).values(), arrays, strict=True):
                whole[part] = array
        return found

    def belief(self, view: View, rng: np.random.Generator | None = None) -> Belief:
        """Who the opponents are and what their piles hold, as far as the view tells.

        Args:
            view: One seat's view of B games.
            rng: The source of random numbers. Without one, equal views give equal beliefs.

        Returns:
            The chances of each model and each card, estimated from the budget's `worlds`.
        """
        check_view(view)
        streams = np.zeros(len(view), np.int64)
        if rng is not None:
            check_rng(rng)
            streams = draw_keys(rng, len(view))
        reader = self._reader(view)
        models, rivals = reader.models, (len(view), view.num_players - 1)
        named = models.name_of[:, None] == np.arange(len(models.names))
        sizes = len(models.names), NUM_CARDS, len(TASTES)
        belief = Belief(models.names, *(np.empty((*rivals, size)) for size in sizes))
        particles = _BELIEF_PARTICLES * self._particles(view)
        for part in self._parts(view, particles):
            inference = Inference(view[part], reader.part(part), particles, streams[part])
            chances = inference.chances_of_models()
            belief.models[part], belief.tastes[part] = chances @ named, chances @ models.tastes
            belief.piles[part] = inference.chances_of_cards(self._worlds(view))
        belief.tastes[:] -= belief.tastes.mean(axis=2, keepdims=True)
        return belief

    def _reader(self, view: View) -> Reader:
        if not self.traits.informed:
            return self._rivals.reader(view.rules)
        if view.styles is None:
            raise InputError("An informed search needs view.styles. Seat it in the arena.")
        return self._rivals.in_styles(view.styles)

    def _worlds(self, view: View) -> int:
        """Before the last round a pick's worth is nearly linear in points, so it varies less."""
        return self.worlds or WORLDS[view.num_players] >> (view.round + 1 < view.rules.rounds)

    def _particles(self, view: View) -> int:
        return max(64 * (view.num_players - 2) + self._worlds(view) // 2, 1)

    def _lookahead(self, view: View) -> Lookahead:
        """More worlds smooth a lead less, so that in the limit only wins count."""
        worlds = self._worlds(view)
        points = max(view.num_players - 2, 1) / 6 * math.sqrt(128 / worlds)
        return Lookahead(worlds, self.depth, match_temperature(view, points))

    def _parts(self, view: View, particles: int) -> Iterator[slice]:
        games = max(_WORLDS_AT_ONCE // max(self._worlds(view), particles), 1)
        return (slice(first, first + games) for first in range(0, len(view), games))

    def _search(
        self, view: View, streams: np.ndarray, noise: np.ndarray, uniforms: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The fields of an `Analysis`."""
        reader = self._reader(view)
        models, games, hands = reader.models, np.arange(len(view)), view.hand
        own = models.chances(np.full(len(view), OWN), games, view.__getitem__)
        places, chances = likeliest_kinds(own, hands, self.options)
        logs = log_chances(places, chances)
        best, wins = (logs + noise).argmax(axis=1), np.full(places.shape, np.nan)
        chances = softmax(logs)
        # A match's first pick costs the most to search, and gains nothing against unseen opponents.
        is_blind = isinstance(models, FittedModels) and view.round == view.turn == 0
        if (places[:, 1:] >= 0).any() and not is_blind:
            inference = Inference(view, reader, self._particles(view), streams)
            best, wins, chances = self._lookahead(view).race(places, logs, noise, inference.worlds)
        options = cards_at(hands.repeat(self.options), places.ravel().clip(0)).reshape(places.shape)
        sets = KIND_CARDS[KIND_OF[options]] if models.merged else 1 << options
        cards = choose_from(hands & sets[games, best], uniforms)
        sets[places < 0] = 0
        return cards, np.where(places >= 0, options, -1), wins, spread(chances, sets, hands)
