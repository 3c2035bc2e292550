"""Recipes: every setting of a training run, as a dataclass and as a TOML file."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter

from cascade_env._support.files import PathLike
from cascade_env._support.toml_files import by_key, plain_keys, read_toml
from cascade_env.agents.checkpoint import Checkpoint
from cascade_env.agents.encoders import ENCODERS, Encoding
from cascade_env.errors import CascadeError, InputError, check_choice, check_int, quoted, suggestion
from cascade_env.game.cards import GROUPS, NUM_CARDS, card_set, set_names
from cascade_env.game.layouts import LAYOUTS
from cascade_env.game.rules import MAX_PLAYERS, MAX_ROUNDS, MAX_TURNS, MIN_PLAYERS, Rules
from cascade_env.policies.population import Population
from cascade_env.policies.spec import Spec, split_specs
from cascade_env.policies.weights import load_weights
from cascade_training.settings import (
    Real,
    Several,
    Share,
    Weight,
    Whole,
    checked_by,
    find_toml,
    items,
    one_of,
    settings,
)

T = TypeVar("T")
FORMAT_VERSION = 2
#: The defaults that have changed since format 1, which is also that of a file without a version.
FORMAT_1 = {
    "steps": 5_000_000,
    "critic": "all",
    "entropy": (0.2, 0.02),
    "gae_lambda": 0.8,
    "threads": 1,
    "precision": "float32",
}
#: The defaults of a run with `init`. Those for learning from nothing undo much of a trained agent:
#: a new critic misleads it, and large steps, shaping and a high entropy move it far.
FINE_TUNING = {
    "critic": "own",
    "learning_rate": (2e-3, 5e-5),
    "weight_decay": 0.0,
    "entropy": (0.04, 0.02),
    "gae_lambda": 0.9,
    "margin": (0.5, 0.5),
    "shaping": (0.0, 0.0),
}
#: The most threads that a run takes unasked. The default network is too small to keep more busy.
MOST_THREADS = 4
NETWORKS = "mlp", "gru", "attention"
#: The shipped algorithms, and the keys that only some of them read.
ALGORITHMS = {
    "ppo": {"clip_range", "entropy", "gae_lambda"},
    "mmd": {"clip_range", "entropy", "gae_lambda", "kl_weight"},
    "dmc": {"exploration"},
}
_METHODS = "cascade_training.algorithms.methods"
_BOTS = "random", "greedy", "heuristic", "clubs", "diamonds", "hearts", "spades"


class Code(str):
    """A class or function that was given in Python, under the `module:name` that a file keeps."""

    target: Any

    @classmethod
    def of(cls, target: Any, copy: int = 1) -> "Code":
        """A name with `<` cannot be imported, as an instance, a lambda or a local class cannot."""
        name = getattr(target, "__qualname__", f"<{type(target).__name__} object>")
        code = cls(f"{getattr(target, '__module__', '')}:{name}" + f"#{copy}" * (copy > 1))
        code.target = target
        return code


def _code(key: str, value: Any) -> str:
    shipped: Collection[str] = {"network": NETWORKS, "algorithm": ALGORITHMS}.get(key, ())
    if isinstance(value, Code) or callable(value):
        return value if isinstance(value, Code) else Code.of(value)
    if isinstance(value, str) and ":" in value:
        # Recipes of earlier releases name the shipped classes by the module that they had there.
        return value.strip().replace("cascade_training.algorithms.rules:", f"{_METHODS}:")
    if (name := str(value).strip().lower()) in shipped:
        return name
    raise InputError(
        f"{key} must be {' or '.join([*shipped, 'file.py:Name'])}, not {quoted(value)}."
        + suggestion(name, shipped)
    )


def _spec(value: Any) -> Any:
    if isinstance(value, Population) and (value := Spec.parse(value).text) is None:
        raise InputError(
            "A recipe is kept as text, so each member of a population in it needs a name or a "
            "path, without + or *. Save it, or name it as file.py:attribute."
        )
    return str(value) if isinstance(value, Path) else value


def _specs(value: Any) -> list[Any]:
    return list(filter(str.strip, split_specs(value))) if isinstance(value, str) else items(value)


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    found: list[str] = []
    for name in names:
        copy = 1
        while isinstance(name, Code) and name in found:  # two lambdas are two losses
            name = Code.of(name.target, copy := copy + 1)
        found.append(name)
    return tuple(dict.fromkeys(found))


def _deck(value: Any) -> Any:
    """As `Rules` takes it."""
    if value is None or isinstance(value, str):
        return value or ""
    return set_names(card_set(value, "the deck"))


def _ends(value: Any) -> list[Any]:
    if len(ends := items(value)) not in (1, 2):
        raise ValueError("be one number, or a start and an end")
    return [ends[0], ends[-1]]


def _bias(key: str, value: Any) -> tuple[str, ...]:
    """From `hearts=2,aces=-1`, a list of such entries, or a table."""
    entries: Any = [str(item).partition("=")[::2] for item in items(value)]
    entries = value.items() if isinstance(value, dict) else entries
    points = {
        check_choice(f"A group in {key}", group, GROUPS): _POINTS.validate_python(number)
        for group, number in entries
    }
    if len(points) < len(entries):
        raise InputError(f"{key} names a group twice. Give each group one number.")
    return tuple(f"{group}={number}" for group, number in points.items())


#: A value that moves in a straight line from its first number to its second over the run.
Schedule = Annotated[tuple[T, T], BeforeValidator(_ends)]
Text = Annotated[str, BeforeValidator(_spec)]
Names = Annotated[tuple[T, ...], BeforeValidator(_specs), AfterValidator(_distinct)]
Plugin = Annotated[str, checked_by(_code)]
Sorted = Annotated[Several[T], AfterValidator(lambda found: tuple(sorted(set(found))))]
Players = Annotated[Whole, Field(ge=MIN_PLAYERS, le=MAX_PLAYERS)]
Rounds = Annotated[Whole, Field(ge=1, le=MAX_ROUNDS)]
Width = Annotated[Whole, Field(ge=1, le=4096)]
_POINTS: TypeAdapter[float] = TypeAdapter(Annotated[Real, Field(ge=-100, le=100)])


def _key(default: object, text: str, **limits: Any) -> Any:
    return Field(default, description=text, **limits)


@settings
class Recipe:
    """The settings of a run. Values are checked, and may be given as they are typed in flags.

    `cascade train --help` describes every key. Change a recipe with `dataclasses.replace`.
    """

    players: Players = _key(4, "Players at each table.")
    rounds: Rounds = _key(1, "Rounds in a match.")
    deck: Annotated[str, BeforeValidator(_deck)] = _key(
        "", "A named deck or a list of cards; empty for all 52."
    )
    observation: Annotated[str, one_of(LAYOUTS)] = _key(
        "memory", f"What the agent sees: {', '.join(LAYOUTS)}."
    )
    steps: Whole = _key(10_000_000, "Decisions by learning seats, rounded up to an update.", ge=1)
    seed: Whole = _key(0, "Seed of the weights, deals and picks.", ge=0, le=2**63 - 1)

    encoder: Annotated[str, one_of(ENCODERS)] = _key(
        "kinds", "kinds merges cards of one class; cards keeps all 52; raw is the observation."
    )
    hidden: Several[Width] = _key(
        (192, 192, 192), "Layer widths of the shipped networks.", min_length=1, max_length=16
    )
    critic: Annotated[str, one_of(("own", "all", "picks"))] = _key(
        "picks",
        "The critic sees its own cards, or all; picks sees all and values every legal pick.",
    )
    init: Text = _key(
        "",
        "A checkpoint or shipped agent whose weights start the run. These defaults then apply: "
        + ", ".join(f"{key} {value}" for key, value in FINE_TUNING.items())
        + ".",
    )

    mixed_share: Share = _key(0.5, "Share of tables that seat league members.")
    learners: Whole = _key(0, "Learning seats at a mixed table; 0 varies it.")
    bots: Names[Text] = _key(_BOTS, "Bots in the league.")
    opponents: Names[Text] = _key((), "Other policies or populations in the league.")
    priority: Real = _key(1.0, "How strongly to favour members who beat the learner.", ge=0, le=20)
    snapshot_share: Share = _key(0.5, "Share of league seats for frozen snapshots.")
    snapshot_every: Whole = _key(500_000, "Steps between snapshots.", ge=1)
    snapshot_pool: Whole = _key(8, "How many of the latest snapshots play.", ge=1, le=1000)

    win: Schedule[Weight] = _key((1.0, 1.0), "Reward for the share of the win.")
    margin: Schedule[Weight] = _key((1.0, 0.5), "Reward per 30 points of lead in a round.")
    shaping: Schedule[Weight] = _key((1.0, 0.0), "Reward per 30 own points, paid as they come.")

    rollout: Whole = _key(32_768, "Steps per update, rounded to whole matches.", ge=1)
    minibatch: Whole = _key(4096, "Steps per gradient step.", ge=2)
    epochs: Whole = _key(1, "Passes over each rollout.", ge=1, le=1000)
    optimizer: Annotated[str, one_of(("muon", "adam"))] = _key(
        "muon", "Optimiser of the hidden layers: muon or adam."
    )
    learning_rate: Schedule[Share] = _key((1e-2, 2e-4), "Step size.")
    weight_decay: Share = _key(0.05, "muon: decay of the hidden layers' weights.")
    entropy: Schedule[Weight] = _key((0.1, 0.01), "ppo, mmd: weight of the entropy bonus.")
    gamma: Share = _key(1.0, "Discount.")
    gae_lambda: Share = _key(0.6, "ppo, mmd: bias against variance in advantages.")
    clip_range: Weight = _key(0.2, "ppo, mmd: limit on the change in probability ratios.")
    value_weight: Weight = _key(0.5, "Weight of the value losses.")
    max_grad_norm: Weight = _key(0.5, "Limit on the gradient's length.", gt=0)

    eval_against: Names[Text] = _key(
        _BOTS, "The worst result against these picks `best`.", min_length=1
    )
    eval_every: Whole = _key(1_000_000, "Steps between evaluations.", ge=1)
    eval_deals: Whole = _key(1000, "Games per opponent in an evaluation.", ge=1, le=100_000)

    device: str = _key("cpu", "A torch device: cpu, cuda, cuda:1, mps, auto.")
    threads: Whole = _key(
        0, f"CPU threads; 0 takes one for each idle core, up to {MOST_THREADS}.", ge=0, le=1024
    )

    table_sizes: Sorted[Players] = _key((), "Train on these sizes, in place of players.")
    network: Plugin = _key("mlp", f"The torch module: {', '.join(NETWORKS)} or FILE.py:NAME.")
    algorithm: Plugin = _key("ppo", f"The update rule: {', '.join(ALGORITHMS)} or FILE.py:NAME.")
    loss: Names[Plugin] = _key((), "A term to add to the algorithm's loss, as FILE.py:NAME.")
    kl_weight: Schedule[Weight] = _key((0.1, 0.1), "mmd: weight of the step from the last policy.")
    exploration: Schedule[Share] = _key((0.3, 0.01), "dmc: chance of a random pick.")
    precision: Annotated[str, one_of(("float32", "bfloat16", "auto"))] = _key(
        "auto", "float32, bfloat16, or auto for bfloat16 where the processor has it."
    )

    bias: Annotated[tuple[str, ...], checked_by(_bias)] = _key(
        (), "Points of reward for each card picked from a group, as in hearts=2."
    )
    match_lengths: Sorted[Rounds] = _key(
        (), "Train on matches of these lengths, in place of rounds."
    )
    keep: Real = _key(
        1.0, "Share of steps to learn from, favouring large gradients.", ge=0.01, le=1
    )
    informed: bool = _key(False, "Show the agent its opponents' styles, as an oracle baseline.")
    max_hand: Whole = _key(MAX_TURNS, "The most cards in a hand.", ge=1, le=MAX_TURNS)
    face_up: bool = _key(False, "Show each turn's picks, and give the agent its opponents' piles.")
    by_round: bool = _key(False, "Learn from each round of a match as an episode of its own.")
    opponent_weights: Several[Annotated[Weight, Field(gt=0)]] = _key(
        (), "How often each of the opponents is seated, where a bot has the weight 1."
    )

    def __post_init__(self) -> None:
        if self.players not in self.sizes:
            self.__dict__["players"] = self.sizes[0]
        if self.match_lengths and self.rounds not in self.match_lengths:
            self.__dict__["rounds"] = self.match_lengths[0]
        Rules(self.sizes[-1], **self.game)
        check_int("learners", self.learners, 0, self.sizes[0] - 1)
        if len(self.opponent_weights) not in (0, len(self.opponents)):
            raise InputError(
                f"opponent_weights needs one number for each of the {len(self.opponents)} "
                f"opponents, not {len(self.opponent_weights)}. Change it, or make it empty."
            )
        if not any(self.win + self.margin + self.shaping):
            raise InputError("win, margin and shaping are all 0. Give one of them a weight.")

    @property
    def rules(self) -> Rules:
        """The game at `players` and `rounds`."""
        return Rules(self.players, **self.game)

    @property
    def game(self) -> dict[str, Any]:
        """The rules but for the table size, as keyword arguments for the arena."""
        variant = {"max_hand": self.max_hand, "face_up": self.face_up}
        return {"rounds": self.rounds, "deck": self.deck or None, **variant}

    @property
    def encoding(self) -> Encoding:
        """The network's inputs and outputs."""
        return Encoding._make(getattr(self, key) for key in Encoding._fields)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The table sizes of the run, smallest first."""
        return self.table_sizes or (self.players,)

    @property
    def par(self) -> float:
        """An equal player's share of the wins, as a mean over the table sizes."""
        return fmean(1 / size for size in self.sizes)

    @property
    def has_league(self) -> bool:
        """Whether there is anybody for the seats that do not learn."""
        return bool(self.bots or self.opponents or self.snapshot_share)

    @property
    def bias_by_card(self) -> list[float]:
        """The points that `bias` pays for each of the 52 cards."""
        pairs = [entry.split("=") for entry in self.bias]
        return [
            sum(float(points) for group, points in pairs if (GROUPS[group] >> card) & 1)
            for card in range(NUM_CARDS)
        ]

    def by_size(self) -> list["Recipe"]:
        """This recipe at each of its table sizes."""
        return [replace(self, players=players) for players in self.sizes]

    def by_game(self) -> list["Recipe"]:
        """This recipe at each of its table sizes and match lengths."""
        lengths = self.match_lengths or (self.rounds,)
        return [replace(one, rounds=rounds) for one in self.by_size() for rounds in lengths]

    def unused(self) -> dict[str, str]:
        """The keys that are set and can have no effect, each with the key that is the cause."""
        optional = set().union(*ALGORITHMS.values())
        read = ALGORITHMS.get(self.algorithm, optional)  # a user's algorithm may read any
        has_members = self.bots or self.opponents
        seating = ["learners", "priority", "snapshot_pool"]
        members = ["bots", "opponents", "opponent_weights"]
        is_alone = len({*self.bots, *self.opponents}) == 1
        has_snapshots = self.snapshot_share > 0 and self.snapshot_pool > 1
        # If the first entry holds, that key is the cause that these keys have no effect.
        cases = [
            (True, "algorithm", sorted(optional - read)),
            (self.network not in NETWORKS, "network", ["hidden"]),
            (is_alone, "opponents", ["opponent_weights"]),
            (
                is_alone and not has_snapshots,
                "opponents" if self.opponents else "bots",
                ["priority"],
            ),
            (self.snapshot_pool == 1 and not has_members, "snapshot_pool", ["priority"]),
            (self.optimizer == "adam" and self.weight_decay, "optimizer", ["weight_decay"]),
            (not has_members and 0 < self.snapshot_share < 1, "bots", ["snapshot_share"]),
            (not self.has_league and self.mixed_share, "bots", ["mixed_share"]),
            (not self.has_league, "bots", seating),
            (self.rounds == 1 and not self.match_lengths, "rounds", ["by_round"]),
            (self.match_lengths == (1,), "match_lengths", ["by_round"]),
            (self.snapshot_share == 0, "snapshot_share", ["snapshot_pool"]),
            (self.snapshot_share == 1, "snapshot_share", members),
            (self.mixed_share == 0, "mixed_share", seating + members),
            (self.mixed_share == 0 and self.snapshot_share, "mixed_share", ["snapshot_share"]),
        ]
        causes = {key: cause for holds, cause, keys in cases if holds for key in keys}
        return {key: cause for key, cause in causes.items() if self.sets(key)}

    def sets(self, key: str) -> bool:
        """Whether a key is neither empty nor at its default in any format.

        Args:
            key: The key.
        """
        tuned = FINE_TUNING.get(key) if self.init else None
        return getattr(self, key) not in (DEFAULTS[key], FORMAT_1.get(key), tuned, ())

    def check_used(self, keys: Collection[str] | None = None) -> None:
        """Raise `InputError` for a setting that can have no effect.

        Args:
            keys: The keys to check; all by default.
        """
        for key, cause in self.unused().items():
            if keys is not None and key not in keys:
                continue
            if cause == "bots" and not self.has_league:
                raise InputError(
                    "This recipe keeps seats for opponents, but names none. Give it one, as in "
                    '--opponent ppo-v1 or opponents = ["ppo-v1"].'
                )
            raise InputError(
                f"{key} has no effect when {cause} is {quoted(self.as_dict()[cause])}. Leave it "
                f"out, or change {cause}."
            )

    def without_unused(self) -> "Recipe":
        """The same run, with the settings that have no effect at their defaults."""
        return replace(self, **{key: DEFAULTS[key] for key in self.unused()})

    def as_dict(self) -> dict[str, Any]:
        """Plain data for TOML or JSON, which `from_dict` reads."""
        found = {key.name: _as_data(getattr(self, key.name)) for key in fields(self)}
        return {"format_version": FORMAT_VERSION, **found}

    @classmethod
    def from_dict(cls, *layers: Mapping[str, Any]) -> "Recipe":
        """Make a recipe from settings by name.

        Args:
            *layers: Later ones override earlier ones. `players` overrides an earlier
                `table_sizes`, and `opponents` the weights of earlier ones. A key whose effect a
                later layer takes away is dropped, as `entropy` is by `algorithm = "dmc"`. The
                first one's `format_version`, if it has one, chooses the defaults. From format 2
                on, `init` brings those for fine-tuning.

        Returns:
            The checked recipe.
        """
        is_old = layers and plain_keys(layers[0]).get("format_version") == 1
        given: dict[str, Any] = dict(FORMAT_1) if is_old else {}
        depth: dict[str, int] = {}
        for number, layer in enumerate(by_key(one, "recipe", FORMAT_VERSION) for one in layers):
            if "players" in layer:
                given.pop("table_sizes", None)
            if "opponents" in layer and given.get("opponents"):
                given.pop("opponent_weights", None)
            given |= layer
            depth |= dict.fromkeys(layer, number)
        recipe = cls(**(FINE_TUNING | given if given.get("init") and not is_old else given))
        dropped = [
            key for key, cause in recipe.unused().items() if depth.get(cause, 0) > depth[key]
        ]
        return replace(recipe, **{key: DEFAULTS[key] for key in dropped})


DEFAULTS = vars(Recipe())


def at(schedule: tuple[float, float], progress: float) -> float:
    """A schedule's value at `progress`, from 0 to 1."""
    return schedule[0] + (schedule[1] - schedule[0]) * progress


def load_recipe(source: PathLike = "default", **overrides: Any) -> Recipe:
    """Read a recipe.

    Args:
        source: A TOML file, or the name of a shipped recipe.
        **overrides: Keys to change. One that can have no effect is refused. With `init`, the
            network and its inputs are those of the checkpoint, unless they are given too.

    Returns:
        The checked recipe.
    """
    stored = read_recipe(source)
    recipe = Recipe.from_dict(stored, overrides)
    if overrides.get("init"):
        with suppress(CascadeError):  # a run says what is wrong with it
            network = inherited(load_weights(recipe.init, recipe.players))
            if recipe.network not in NETWORKS:
                network = {k: v for k, v in network.items() if k not in ("network", "hidden")}
            recipe = Recipe.from_dict(stored, network | overrides)
    recipe.check_used(overrides)
    for key, cause in ("players", "table_sizes"), ("rounds", "match_lengths"):
        if key in overrides and getattr(Recipe(**{key: overrides[key]}), key) != vars(recipe)[key]:
            raise InputError(f"{key} is not among the {cause}. Leave it out, or change {cause}.")
    return recipe


def read_recipe(source: PathLike) -> dict[str, Any]:
    """The keys that a recipe's file states."""
    path = find_toml(source, Path(__file__).parent / "recipes", "training/recipes", "recipe")
    return {"format_version": 1} | plain_keys(read_toml(path, "recipe"))


def changed_key(kept: Recipe, asked: Recipe) -> str | None:
    """The first key in which a run that has begun is not the one that is `asked` for."""
    before, left_open = vars(kept.without_unused()), [("threads", 0), ("precision", "auto")]
    for key, value in vars(asked).items():
        if value != before[key] and (key, value) not in left_open:
            return key
    return None


def architecture(checkpoint: Checkpoint) -> dict[str, object]:
    """The recipe settings that a run must share with the checkpoint that it starts from."""
    keys = list(Encoding._fields)
    if checkpoint.network in NETWORKS:  # a file's word for any other must not make code run
        keys += ["network", "hidden"]
    return {key: getattr(checkpoint, key) for key in keys}


def inherited(checkpoint: Checkpoint) -> dict[str, object]:
    """The `architecture` to impose on a recipe, which may still add the piles or the styles."""
    return {key: value for key, value in architecture(checkpoint).items() if value is not False}


def _as_data(value: object) -> object:
    if isinstance(value, tuple):
        return list(map(_as_data, value))
    return str(value) if isinstance(value, Code) else value
