"""Recipes: every setting of a training run, as a dataclass and as a TOML file."""

import math
import re
import tomllib
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from cascade_env._support.files import PathLike, read_text, shipped_folder, user_path
from cascade_env.agents.encoders import ENCODERS
from cascade_env.errors import InputError, check_choice, check_int, plain, quoted, suggestion
from cascade_env.game.cards import GROUPS, NUM_CARDS, card_set, set_names
from cascade_env.game.layouts import LAYOUTS
from cascade_env.game.rules import MAX_PLAYERS, MAX_ROUNDS, MIN_PLAYERS, Rules
from cascade_env.policies.population import Population
from cascade_env.policies.spec import Spec, split_specs

FORMAT_VERSION = 1
MAX_BYTES = 1 << 20
#: tomllib needs memory in the square of a dotted key's length.
_MAX_DOTS = 32
_DEEP_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{_MAX_DOTS}}}"""
)

#: A value that moves in a straight line from its first number to its second over the run.
Schedule = tuple[float, float]
_BOTS = ("random", "greedy", "heuristic", "clubs", "diamonds", "hearts", "spades")
NETWORKS, ALGORITHMS = ("mlp", "gru", "attention"), ("ppo", "mmd", "dmc")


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


def _setting(
    default: Any, text: str, low: float = 0, high: float | None = None, **more: Any
) -> Any:
    return field(default=default, metadata={"help": text, "low": low, "high": high, **more})


@dataclass(frozen=True)
class Recipe:
    """The settings of a run. Values are checked, and may be given as they are typed in flags."""

    players: int = _setting(4, "Players at each table.", MIN_PLAYERS, MAX_PLAYERS)
    rounds: int = _setting(1, "Rounds in a match.", 1, MAX_ROUNDS)
    deck: str = _setting("", "A named deck or a list of cards; empty for all 52.")
    observation: str = _setting("memory", "What the agent sees.", choices=LAYOUTS)
    steps: int = _setting(5_000_000, "Decisions by learning seats, rounded up to an update.", 1)
    seed: int = _setting(0, "Seed of the weights, deals and picks.", 0, 2**63 - 1)

    encoder: str = _setting("kinds", "Merge equivalent cards, or not.", choices=ENCODERS)
    hidden: tuple[int, ...] = _setting(
        (192, 192, 192), "Layer widths of the shipped networks.", 1, 4096
    )
    critic: str = _setting("all", "What the critic sees.", choices=("own", "all"))
    init: str = _setting("", "A checkpoint or shipped agent whose weights start the run.")

    mixed_share: float = _setting(0.5, "Share of tables that seat league members.", 0, 1)
    learners: int = _setting(0, "Learning seats at a mixed table; 0 varies it.", 0, MAX_PLAYERS - 1)
    bots: tuple[str, ...] = _setting(_BOTS, "Bots in the league.")
    opponents: tuple[str, ...] = _setting((), "Other policies or populations in the league.")
    priority: float = _setting(1.0, "How strongly to favour members who beat the learner.", 0, 20)
    snapshot_share: float = _setting(0.5, "Share of league seats for frozen snapshots.", 0, 1)
    snapshot_every: int = _setting(500_000, "Steps between snapshots.", 1)
    snapshot_pool: int = _setting(8, "How many of the latest snapshots play.", 1, 1000)

    win: Schedule = _setting((1.0, 1.0), "Reward for the share of the win.")
    margin: Schedule = _setting((1.0, 0.5), "Reward per 30 points of lead in a round.")
    shaping: Schedule = _setting((1.0, 0.0), "Reward per 30 own points, paid as they come.")

    rollout: int = _setting(32_768, "Steps per update, rounded to whole matches.", 1)
    minibatch: int = _setting(4096, "Steps per gradient step.", 2)
    epochs: int = _setting(1, "Passes over each rollout.", 1, 1000)
    optimizer: str = _setting("muon", "Optimiser of the hidden layers.", choices=("muon", "adam"))
    learning_rate: Schedule = _setting((1e-2, 2e-4), "Step size.", 0, 1)
    weight_decay: float = _setting(0.05, "Decay of the hidden layers' weights under Muon.", 0, 1)
    entropy: Schedule = _setting((0.2, 0.02), "Weight of the entropy bonus.")
    gamma: float = _setting(1.0, "Discount.", 0, 1)
    gae_lambda: float = _setting(0.8, "Bias against variance in advantages.", 0, 1)
    clip_range: float = _setting(0.2, "PPO's limit on the change in probability ratios.")
    value_weight: float = _setting(0.5, "Weight of the value losses.")
    max_grad_norm: float = _setting(0.5, "Limit on the gradient's length.", 1e-6)

    eval_against: tuple[str, ...] = _setting(_BOTS, "The worst result against these picks `best`.")
    eval_every: int = _setting(1_000_000, "Steps between evaluations.", 1)
    eval_deals: int = _setting(1000, "Games per opponent in an evaluation.", 1, 100_000)

    device: str = _setting("cpu", "A torch device: cpu, cuda, cuda:1, mps, auto.")
    threads: int = _setting(1, "CPU threads of the learner.", 1, 1024)

    table_sizes: tuple[int, ...] = _setting(
        (), "Train on these sizes, in place of players.", MIN_PLAYERS, MAX_PLAYERS, sizes=True
    )
    network: str = _setting("mlp", "The torch module.", code=NETWORKS)
    algorithm: str = _setting("ppo", "The update rule.", code=ALGORITHMS)
    loss: tuple[str, ...] = _setting((), "Terms to add to the algorithm's loss.", code=())
    kl_weight: Schedule = _setting((0.1, 0.1), "mmd: weight of the step from the last policy.")
    exploration: Schedule = _setting((0.3, 0.01), "dmc: chance of a random pick.", 0, 1)
    precision: str = _setting(
        "float32", "Of the network's passes.", choices=("float32", "bfloat16")
    )

    bias: tuple[str, ...] = _setting(
        (), "Points of reward for each card picked from a group, as in hearts=2.", groups=GROUPS
    )
    match_lengths: tuple[int, ...] = _setting(
        (), "Train on matches of these lengths, in place of rounds.", 1, MAX_ROUNDS, sizes=True
    )
    keep: float = _setting(1.0, "Share of steps to learn from, favouring large gradients.", 0.01, 1)

    def __post_init__(self) -> None:
        for spec in fields(self):
            value = _CONVERTERS[spec.type](spec.name, getattr(self, spec.name), spec.metadata)
            self.__dict__[spec.name] = value
        if self.players not in self.sizes:
            self.__dict__["players"] = self.sizes[0]
        if self.match_lengths and self.rounds not in self.match_lengths:
            self.__dict__["rounds"] = self.match_lengths[0]
        Rules(self.sizes[-1], self.rounds, self.deck or None)
        check_int("learners", self.learners, 0, self.sizes[0] - 1)
        if not self.eval_against:
            raise InputError("eval_against is empty. Name at least one policy, such as greedy.")
        if not any(self.win + self.margin + self.shaping):
            raise InputError("win, margin and shaping are all 0. Give one of them a weight.")

    @property
    def rules(self) -> Rules:
        return Rules(self.players, self.rounds, self.deck or None)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The table sizes of the run, smallest first."""
        return self.table_sizes or (self.players,)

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

    def as_dict(self) -> dict[str, Any]:
        """Plain data for TOML or JSON, which `from_dict` reads."""
        settings = {spec.name: _as_data(getattr(self, spec.name)) for spec in fields(self)}
        return {"format_version": FORMAT_VERSION, **settings}

    @classmethod
    def from_dict(cls, *layers: dict[str, Any]) -> "Recipe":
        """A recipe from settings by name. Later layers override earlier ones."""
        settings = {
            key.lower().replace("-", "_"): value for layer in layers for key, value in layer.items()
        }
        version = check_int("format_version", settings.pop("format_version", FORMAT_VERSION), 1)
        if version > FORMAT_VERSION:
            raise InputError(
                f"The recipe has format {version}, newer than this release's {FORMAT_VERSION}. "
                "Upgrade cascade-env."
            )
        known = [spec.name for spec in fields(cls)]
        for key in settings:
            if key not in known:
                raise InputError(
                    f"Unknown recipe key {quoted(key)}.{suggestion(key, known)} "
                    "`cascade train --help` lists the keys."
                )
        return cls(**settings)


def at(schedule: Schedule, progress: float) -> float:
    """A schedule's value at `progress`, from 0 to 1."""
    return schedule[0] + (schedule[1] - schedule[0]) * progress


def load_recipe(source: PathLike = "default", **overrides: Any) -> Recipe:
    """A TOML file, or a shipped recipe by name, with some settings overridden."""
    path = find_toml(source, Path(__file__).parent / "recipes", "training/recipes", "recipe")
    return Recipe.from_dict(read_toml(path, "recipe"), overrides)


def find_toml(source: PathLike, installed: Path, in_checkout: str, what: str) -> Path:
    """A user's file, or a shipped one by its name."""
    path = user_path(source)
    if path.is_file() or path.suffix:
        return path
    files = sorted(shipped_folder(installed, in_checkout, "*.toml").glob("*.toml"))
    shipped = {file.stem: file for file in files}
    return shipped[check_choice(f"A {what} that is not a file", str(source), shipped)]


def read_toml(path: PathLike, what: str) -> dict[str, Any]:
    text = read_text(path, MAX_BYTES, what)
    if _DEEP_KEY.search(text):
        raise InputError(
            f"The {what} {plain(path)} has a key with {_MAX_DOTS} dots or more. Write one "
            "`key = value` per line."
        )
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"The {what} {plain(path)} is not valid TOML: {plain(error)}. Write one `key = value` "
            "per line, with text in quotes."
        ) from error


def _as_data(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_as_data, value))
    return str(value) if isinstance(value, Code) else value


def _number(value: Any) -> Any:
    """A number typed as `5000000`, `5_000_000`, `5e6` or `5M`. Other values pass through."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    for convert in int, float:
        try:
            return convert(re.sub("m$", "e6", re.sub("k$", "e3", text)))
        except ValueError:
            continue
    return value


def _whole(name: str, value: Any, limits: Any) -> int:
    value = _number(value)
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return check_int(name, value, limits["low"], limits["high"])


def _real(name: str, value: Any, limits: Any) -> float:
    value, low, high = _number(value), limits["low"], limits["high"] or 1e6
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"{name} must be a number, not {quoted(value)}.")
    if not low <= value <= high or math.isnan(value):
        raise InputError(f"{name} must be from {low:g} to {high:g}, not {quoted(value)}.")
    return float(value)


def _text(name: str, value: Any, limits: Any) -> str:
    if "choices" in limits:
        return check_choice(name, value, limits["choices"])
    if "code" in limits:
        if isinstance(value, Code) or callable(value):
            return value if isinstance(value, Code) else Code.of(value)
        if isinstance(value, str) and value.strip().lower() in limits["code"]:
            return value.strip().lower()
        if not isinstance(value, str) or ":" not in value:
            raise InputError(
                f"{name} must be {' or '.join([*limits['code'], 'file.py:Name'])}, not "
                f"{quoted(value)}.{suggestion(str(value), limits['code'])}"
            )
    if isinstance(value, Population):
        if (value := Spec.parse(value).text) is None:
            raise InputError(
                f"A recipe is kept as text, so each member of a population in {name} needs a name "
                "or a path, without + or *. Save it, or name it as file.py:attribute."
            )
    elif name == "deck" and isinstance(value, list | tuple):
        return set_names(card_set(value, "the deck"))
    if not isinstance(value, str | Path):
        raise InputError(f"{name} must be text in quotes, not {quoted(value)}.")
    return str(value).strip()


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item for item in value.split(",") if item.strip()]
    return list(value) if isinstance(value, list | tuple) else [value]


def _schedule(name: str, value: Any, limits: Any) -> Schedule:
    ends = [_real(name, item, limits) for item in _items(value)]
    if len(ends) not in (1, 2):
        raise InputError(f"{name} must be one number, or a start and an end, not {quoted(value)}.")
    return ends[0], ends[-1]


def _widths(name: str, value: Any, limits: Any) -> tuple[int, ...]:
    if "sizes" in limits:
        return tuple(sorted({_whole(name, item, limits) for item in _items(value)}))
    check_int(f"The number of {name} layers", len(_items(value)), 1, 16)
    return tuple(_whole(name, item, limits) for item in _items(value))


def _points_by_group(name: str, value: Any, limits: Any) -> tuple[str, ...]:
    """`hearts=2,aces=-1`, a list of such entries, or a table."""
    entries = [str(item).partition("=")[::2] for item in _items(value)]
    points = {
        check_choice(f"A group in {name}", group, limits["groups"]): _real(
            f"The {name} of {plain(group)}", number, {"low": -100, "high": 100}
        )
        for group, number in (value.items() if isinstance(value, dict) else entries)
    }
    return tuple(f"{group}={number}" for group, number in points.items())


def _names(name: str, value: Any, limits: Any) -> tuple[str, ...]:
    if "groups" in limits:
        return _points_by_group(name, value, limits)
    items = filter(str.strip, split_specs(value)) if isinstance(value, str) else _items(value)
    names: list[str] = []
    for text in (_text(name, item, limits) for item in items):
        copy = 1
        while isinstance(text, Code) and text in names:  # two lambdas are two losses
            text = Code.of(text.target, copy := copy + 1)
        names.append(text)
    return tuple(dict.fromkeys(names))


_CONVERTERS: dict[Any, Any] = {
    int: _whole,
    float: _real,
    str: _text,
    Schedule: _schedule,
    tuple[int, ...]: _widths,
    tuple[str, ...]: _names,
}
