"""`Guided`, a policy made stronger by search, and its spec."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cascade_env._support.seeding import check_rng
from cascade_env.agents.shipped import AGENTS, MEMBERS
from cascade_env.bots import BOTS
from cascade_env.engine.bits import choose_from
from cascade_env.engine.history import check_view
from cascade_env.engine.policy import Policy, Traits, traits_of
from cascade_env.engine.sampling import cards_at, sample_rows
from cascade_env.engine.view import View
from cascade_env.engine.winning import match_temperature
from cascade_env.engine.worlds import draw_keys
from cascade_env.errors import InputError, check_int, quoted
from cascade_env.game.cards import KIND_CARDS, KIND_OF, NUM_CARDS, NUM_KINDS
from cascade_env.game.rules import Rules
from cascade_env.planning.belief import Belief, Inference
from cascade_env.planning.keys import likeliest_kinds
from cascade_env.planning.lookahead import Lookahead
from cascade_env.planning.models import OWN, Models
from cascade_env.policies.rivals import Named, Rivals, default_rivals_files
from cascade_env.policies.spec import PolicySpec, Spec, after_word, counts
from cascade_env.policies.syntax import split_budget

#: The default worlds by table size. Large tables hide more cards and offer smaller gains.
WORLDS, MAX_WORLDS = {3: 128, 4: 128, 5: 256, 6: 512}, 65_536
OPTIONS, DEPTH, MAX_DEPTH = 6, 2, 4
#: The search gives way to the policy once it expects this share of its rivals to be unknown.
_TOO_UNKNOWN = 0.5
#: Games are searched together up to this many worlds, which bounds the memory.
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
    #: (B,) False where no model explained the rivals, so that the pick is the policy's own.
    searched: np.ndarray


class Guided:
    """Any policy that has `probabilities`, with a search on top. It is a policy itself.

    For each pick it infers the hidden picks and who its opponents are, plays the policy's likeliest
    picks out in shared worlds, and takes the one that does most for the match. Where no model
    explains the opponents, it stays with the policy.

    Args:
        policy: Anything that `load_policy` takes.
        rivals: Its models of the opponents: one policy, a list of them, a dict of them with prior
            weights, or a population. By default they are a set of the shipped players.
        worlds: The most playouts for each option. By default there are 128, 128, 256 and 512 at
            three to six players.
        options: How many of the policy's likeliest card classes it considers.
        depth: With this pick, how many of the seat's picks are searched, where enough worlds look
            alike to the seat.
        informed: Be shown each opponent's style, and model it as the one policy `rivals` in that
            style. This is a reference for adaptation, and results mark it.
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
    ) -> None:
        self.worlds = (
            None if worlds is None else check_int("The search's worlds", worlds, 1, MAX_WORLDS)
        )
        self.options = check_int("The search's options", options, 1, NUM_KINDS)
        self.depth = check_int("The search's depth", depth, 1, MAX_DEPTH)
        self._rivals = Rivals(policy, rivals)
        if informed and (rivals is None or len(self._rivals.others) > 1):
            raise InputError("An informed search needs one policy as its rivals, such as ppo-v0.")
        players = self._rivals.policy, *(model for _, model in self._rivals.others)
        #: What it promises about itself.
        self.traits = Traits(
            mixes_seats=True,
            searches=True,
            informed=bool(informed),
            ignores_past=bool(informed) and all(traits_of(one).ignores_past for one in players),
        )
        #: The policy that guides it.
        self.policy = self._rivals.policy
        self.name = f"guided:{self._rivals.name}"

    @property
    def models(self) -> list[tuple[str, Policy]]:
        """The names and policies of its models of the rivals, besides its own policy."""
        return self._rivals.others

    def check_rules(self, rules: Rules) -> None:
        """Raise an `InputError` if the policy, or a rival that was named, cannot play this game."""
        self._rivals.models(rules)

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
        streams, uniforms = draw_keys(rng, len(view)), rng.random((len(view), 2))
        shape = len(view), self.options
        found = Analysis(
            view.hand, np.full(shape, -1), np.full(shape, np.nan), np.ones(len(view), bool)
        )
        for part in self._parts(view):
            arrays = self._search(view[part], streams[part], uniforms[part])
            found.cards[part], found.options[part], found.wins[part], found.searched[part] = arrays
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
        models, known = self._models(view)
        streams = np.zeros(len(view), np.int64)
        if rng is not None:
            check_rng(rng)
            streams = draw_keys(rng, len(view))
        shape = len(view), view.num_players - 1
        belief = Belief(
            models.names, np.empty((*shape, len(models.names))), np.empty((*shape, NUM_CARDS))
        )
        for part in self._parts(view):
            seen, told = view[part], None if known is None else known[part]
            inference = Inference(seen, models, self._particles(view), streams[part], told)
            belief.models[part] = inference.chances_of_models()
            belief.piles[part] = inference.chances_of_cards(self._worlds(view))
        return belief

    def _models(self, view: View) -> tuple[Models, np.ndarray | None]:
        """Its models, and for an informed search the model of each of the (games, players)."""
        if not self.traits.informed:
            return self._rivals.models(view.rules), None
        if view.styles is None:
            raise InputError("An informed search needs view.styles. Seat it in the arena.")
        return self._rivals.in_styles(view.styles)

    def _worlds(self, view: View) -> int:
        return self.worlds or WORLDS[view.num_players]

    def _particles(self, view: View) -> int:
        return 32 * (view.num_players - 2) + self._worlds(view) // 2

    def _lookahead(self, view: View) -> Lookahead:
        """More worlds smooth a lead less, so that in the limit only wins count."""
        worlds = self._worlds(view)
        points = (view.num_players - 2) / 3 * math.sqrt(128 / worlds)
        return Lookahead(worlds, self.depth, match_temperature(view, points))

    def _parts(self, view: View) -> Iterator[slice]:
        games = max(_WORLDS_AT_ONCE // self._worlds(view), 1)
        return (slice(first, first + games) for first in range(0, len(view), games))

    def _search(
        self, view: View, streams: np.ndarray, uniforms: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The fields of an `Analysis`."""
        (models, known), games, hands = self._models(view), np.arange(len(view)), view.hand
        own = models.chances(np.full(len(view), OWN), games, view.__getitem__)
        places, chances = likeliest_kinds(own, hands, self.options)
        best, wins, searched = 0 * games, np.full(places.shape, np.nan), games >= 0
        if (places[:, 1:] >= 0).any():
            inference = Inference(view, models, self._particles(view), streams, known)
            searched = inference.chances_of_models()[..., -1].mean(axis=1) < _TOO_UNKNOWN
            best, wins = self._lookahead(view).race(
                np.where(searched[:, None], places, -1), chances, inference.worlds
            )
        cards = cards_at(
            hands, np.where(searched, places[games, best], sample_rows(own, uniforms[:, 0].copy()))
        )
        if models.merged:
            cards = choose_from(hands & KIND_CARDS[KIND_OF[cards]], uniforms[:, 1].copy())
        options = cards_at(hands.repeat(self.options), places.ravel().clip(0)).reshape(places.shape)
        return cards, np.where(places >= 0, options, -1), wins, searched


@dataclass(frozen=True)
class GuidedSpec(Spec):
    """`guided:ppo-v1`, `guided:worlds=512:rivals=train-v1:ppo-v1`."""

    kind = "guided"
    source: Spec

    @classmethod
    def read(cls, text: str) -> Spec | None:
        if (rest := after_word("guided", text)) is None:
            return None
        options, guide = split_budget(rest)
        is_ours = guide.partition(":")[0].lower() in (*BOTS, *AGENTS, *MEMBERS)
        is_late = is_ours and re.search(r":(worlds|options|depth|rivals|informed)=", guide)
        if is_late or guide.strip().lower().startswith("guided:") or not guide.strip():
            raise InputError(
                f"After guided: comes one policy with probabilities, not {quoted(guide)}. Write it "
                "as in guided:ppo-v1, or with a budget as in guided:worlds=512:ppo-v1."
            )
        return cls(Spec.parse(guide), options=options)

    @property
    def _rivals(self) -> Spec | None:
        named = self.options.get("rivals")
        return None if named is None else Spec.parse(str(named))

    @property
    def _inner(self) -> list[Spec]:
        return [self.source, *filter(None, [self._rivals])]

    def load(self) -> Guided:
        budget = {
            key: value for key, value in self.options.items() if key not in ("rivals", "informed")
        }
        if not isinstance(informed := self.options.get("informed", False), bool):
            raise InputError(f"informed must be true or false, not {quoted(informed)}.")
        checked = counts("guided", budget, ["worlds", "options", "depth"])
        return Guided(self.source, self._rivals, informed=informed, **checked)

    def files(self, table_sizes: Collection[int]) -> dict[str, Path]:
        models = self._rivals.files if self._rivals else default_rivals_files
        return self.source.files(table_sizes) | models(table_sizes)

    def digests(self, table_sizes: Collection[int]) -> dict[str, str]:
        inner = {k: v for one in self._inner for k, v in one.digests(table_sizes).items()}
        return super().digests(table_sizes) | inner

    @property
    def runs_code(self) -> bool:
        return any(part.runs_code for one in self._inner for part in one.parts)

    @property
    def loads_alike(self) -> bool:
        return all(one.loads_alike for one in self._inner)
