"""What a user typed for a policy, with one type for each form. Parsing loads and runs nothing."""

import functools
import hashlib
import importlib.util
import inspect
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from cascade_env._support.files import PathLike, user_path
from cascade_env.agents.checkpoint import load_checkpoint
from cascade_env.agents.network import NetworkPolicy, ShippedAgent
from cascade_env.agents.shipped import (
    AGENTS,
    MEMBERS,
    POPULATION_NAMES,
    SEARCHES,
    agent_path,
    split_flags,
)
from cascade_env.bots import BOTS
from cascade_env.engine.policy import Policy
from cascade_env.errors import CheckpointError, InputError, plain, quoted, suggestion
from cascade_env.policies.importing import code_files, load_attribute, load_sb3
from cascade_env.policies.syntax import (
    Value,
    cut,
    is_file,
    names_a_file,
    read_arguments,
    split_arguments,
    split_budget,
    split_label,
)
from cascade_env.styles import KEYS, Style, Styled

_CODE = re.compile(r"(.+?):((?!\d)\w+(?:\.(?!\d)\w+)*)(?::(\s*\w+\s*=.*))?", re.DOTALL)


class Mixture:
    """Policies of which one is drawn for a seat. `Population` builds on it."""

    spec: "Spec"
    policies: tuple[Policy, ...]


@dataclass(frozen=True)
class Spec(ABC):
    """A policy or a population as it was named. `load_policy` takes one, and lists the forms.

    Each form is a subclass, whose `source` is the name, path, module or inner spec that it plays.
    It lists its `children` and its own files, and all that holds for the whole comes from `walk`.
    """

    #: The form: bot, agent, checkpoint, sb3, code, styled, guided, population or object.
    kind: ClassVar[str]
    #: Whether this form itself runs the user's code.
    _is_code: ClassVar[bool] = False
    #: As typed, label included; None for a policy object.
    text: str | None = field(default=None, compare=False, kw_only=True)
    #: What to call it in results and messages.
    label: str = field(default="", compare=False, kw_only=True)
    #: Keyword arguments of whatever makes the policy.
    options: Mapping[str, Value] = field(default_factory=dict, kw_only=True)

    @staticmethod
    def parse(spec: object) -> "Spec":
        """Take a spec apart.

        Args:
            spec: Text, a path, a policy or a population.

        Returns:
            The spec's form, label, source and options.

        Raises:
            InputError: It is none of the forms, which the message lists.
        """
        if isinstance(spec, Spec | Mixture):
            return spec if isinstance(spec, Spec) else spec.spec
        if callable(spec):
            return ObjectSpec(spec, label=policy_name(spec))
        if not isinstance(spec, str | os.PathLike):
            raise InputError(f"A policy is a name, a path or a callable, not {quoted(spec)}.")
        text = os.fspath(spec).strip()
        if not isinstance(spec, str) and not text.lower().endswith(".toml"):
            return replace(_located(text), text=text, label=policy_name(spec))
        label, rest = split_label(text)
        named = filter(None, (form.read(rest) for form in _forms()))
        return replace(next(named, None) or _located(rest), text=text, label=_file_name(label))

    @classmethod
    def read(cls, text: str) -> "Spec | None":
        """The spec, if `text` starts with one of this form's words."""
        return None

    @abstractmethod
    def load(self) -> Policy | Mixture:
        """The policy or population that it names."""

    @property
    def children(self) -> tuple["Spec", ...]:
        """The specs that it is directly made of."""
        return ()

    def walk(self) -> Iterator["Spec"]:
        """Every spec that it is made of at any depth, and then itself. No code is run."""
        for child in self.children:
            yield from child.walk()
        yield self

    def files(self, table_sizes: Collection[int]) -> dict[str, Path]:
        """The files of weights, code and data that it plays from. No code is run.

        Args:
            table_sizes: The table sizes, since a shipped agent has a file for each.

        Returns:
            Each file's path, by the name to record.
        """
        return {k: v for one in self.walk() for k, v in one._files(table_sizes).items()}

    def digests(self, table_sizes: Collection[int], imports: bool = True) -> dict[str, str]:
        """What tells later whether it is still the same player.

        Args:
            table_sizes: As in `files`.
            imports: Whether a user's module is run first, which can reveal more of its files.

        Returns:
            The SHA-256 of each of its files, by the name to record.
        """
        owned = (one._contents if imports else one._files for one in self.walk())
        found = {k: v for own in owned for k, v in own(table_sizes).items()}
        return {
            name: hashlib.sha256(one.read_bytes() if isinstance(one, Path) else one).hexdigest()
            for name, one in found.items()
        }

    @property
    def runs_code(self) -> bool:
        """Whether the user's own code plays, at any depth."""
        return any(one._is_code for one in self.walk())

    @property
    def loads_alike(self) -> bool:
        """Whether another process gets the same player by loading it again."""
        return all(one._is_fixed for one in self.walk())

    def _files(self, table_sizes: Collection[int]) -> dict[str, Path]:
        """Its own `files`, without its children's."""
        return {}

    def _contents(self, table_sizes: Collection[int]) -> Mapping[str, Path | bytes]:
        """What its own `digests` are taken of."""
        return self._files(table_sizes)

    @property
    def _is_fixed(self) -> bool:
        """Whether this form itself `loads_alike`."""
        return True

    @property
    def members(self) -> tuple["Spec", ...]:
        """A population's members, with their styles. A policy is its own one member."""
        return (self,)

    @property
    def base(self) -> "Spec":
        """The policy that it is a style of, or else itself."""
        return self

    @property
    def parts(self) -> tuple["Spec", ...]:
        """The distinct bases of its members."""
        return tuple({one.base.text or id(one.base): one.base for one in self.members}.values())

    def map(self, change: Callable[["Spec"], "Spec"]) -> "Spec":
        """The spec with each of its `parts` changed."""
        return change(self)

    @property
    def unlabelled(self) -> str | None:
        """Its text without the label."""
        if self.text is None or self.label in (self.text, _file_name(self.text)):
            return self.text
        return str(self.text)[len(self.label) :].partition("=")[2].strip()

    def labelled(self, label: str) -> "Spec":
        """The spec under another name."""
        return replace(self, label=label, text=self.text and f"{label}={self.unlabelled}")

    def portable(self, loaded: Policy | Mixture) -> "Spec":
        """What another process needs to play as `loaded` does."""
        return self if self.loads_alike else ObjectSpec(loaded, label=self.label)


PolicySpec = PathLike | Policy | Spec


@dataclass(frozen=True)
class StyledSpec(Spec):
    """`ppo-v1:temperature=2:clubs=3`. It is the first form, since it can follow any other."""

    kind = "styled"
    source: Spec
    style: Style

    @classmethod
    def of(cls, base: Spec, settings: Mapping[str, object]) -> "StyledSpec":
        """The spec of this base with these settings of a style, which replace those that it has."""
        if isinstance(base, StyledSpec):
            return cls.of(base.source, {**base.style.settings, **settings})
        style = Style.of(settings)
        if base.text is None or isinstance(base, CodeSpec):
            return cls(base, style, label=f"{base.label}{style}")
        text = f"{base.unlabelled}{style}"
        return cls(base, style, text=text, label=text)

    @classmethod
    def read(cls, text: str) -> Spec | None:
        if text.partition(":")[0].lower() in ("guided", "population"):
            return None
        rest, settings = split_arguments(text, KEYS)
        if not settings:
            return None
        base = Spec.parse(rest)  # code may take these arguments itself, which only loading tells
        return None if isinstance(base, CodeSpec) else cls.of(base, settings)

    def load(self) -> Policy:
        return Styled(load_policy(self.source), self.style.row, self.label)

    @property
    def children(self) -> tuple[Spec, ...]:
        return (self.source,)

    @property
    def base(self) -> Spec:
        return self.source

    def map(self, change: Callable[[Spec], Spec]) -> Spec:
        return replace(self, source=change(self.source))


@dataclass(frozen=True)
class BotSpec(Spec):
    """`greedy`, `search:samples=256`."""

    kind = "bot"
    source: str

    @classmethod
    def read(cls, text: str) -> Spec | None:
        word, _, options = text.partition(":")
        if word.lower() not in BOTS or _is_the_users_module(text):
            return None
        return cls(word.lower(), options=read_arguments(options.lower()))

    def load(self) -> Policy:
        make = BOTS[self.source]
        return make(**counts(self.source, self.options, inspect.signature(make).parameters))


@dataclass(frozen=True)
class AgentSpec(Spec):
    """`ppo-v1`, `test-v1-clubs:argmax`."""

    kind = "agent"
    source: str = field(compare=False)
    #: The name of its files, which is the same for an agent's other names.
    weights: str

    @classmethod
    def read(cls, text: str) -> Spec | None:
        name, flags = split_flags(text)
        if (name := name.lower().removesuffix(":")) not in (*AGENTS, *MEMBERS):
            return None
        return cls(name, AGENTS.get(name, name), options={"argmax": False} | flags)

    def load(self) -> Policy:
        return ShippedAgent(self.source, **{flag: bool(on) for flag, on in self.options.items()})

    def _files(self, table_sizes: Collection[int]) -> dict[str, Path]:
        paths = (agent_path(self.source, size) for size in table_sizes)
        return {path.name: path for path in paths}


@dataclass(frozen=True)
class CheckpointSpec(Spec):
    """`run/final.safetensors`, with `:argmax` or `:any-size`."""

    kind = "checkpoint"
    source: str
    _is_fixed = False  # training may replace the file at any time

    def load(self) -> Policy:
        path = user_path(self.source)
        if self.label != self.text and not path.exists():
            raise CheckpointError(
                f"There is no checkpoint {plain(path)}, with {quoted(self.label)} read as its "
                "label. Check the path."
            )
        flags = {flag: bool(value) for flag, value in self.options.items()}
        return NetworkPolicy(load_checkpoint(path), name=str(path), **flags)

    def _files(self, table_sizes: Collection[int]) -> dict[str, Path]:
        return _existing(self.source)


@dataclass(frozen=True)
class SB3Spec(Spec):
    """`sb3:model.zip`."""

    kind = "sb3"
    source: str
    _is_code = True

    @classmethod
    def read(cls, text: str) -> Spec | None:
        word, _, path = text.partition(":")
        return cls(path) if word.lower() == "sb3" else None

    def load(self) -> Policy:
        return load_sb3(user_path(self.source))

    def _files(self, table_sizes: Collection[int]) -> dict[str, Path]:
        return _existing(self.source, f"{self.source}.zip")


@dataclass(frozen=True)
class CodeSpec(Spec):
    """`module:attribute` or `file.py:attribute`, with `:key=value` arguments; or `file.py`."""

    kind = "code"
    source: str
    #: The dotted name inside `source`.
    attribute: str
    _is_code = True

    def find(self, what: str = "policy") -> object:
        """Run the module, and return what it holds under the name. Errors call that `what`."""
        return load_attribute(self.source, self.attribute, what)

    def load(self) -> Policy | Mixture:
        found = self.find()
        style = {
            k: v for k, v in self.options.items() if k.lower() in KEYS and not _takes(found, k)
        }
        arguments = {key: value for key, value in self.options.items() if key not in style}
        made = _made(found, replace(self, options=arguments))
        base = ObjectSpec(made, label=self.label)
        return StyledSpec(base, Style.of(style), label=self.label).load() if style else made

    def _files(self, table_sizes: Collection[int]) -> dict[str, Path]:
        given = (value for value in self.options.values() if isinstance(value, str))
        return code_files(self.source) | _existing(*given)

    def _contents(self, table_sizes: Collection[int]) -> Mapping[str, Path | bytes]:
        found = self.find("code")  # first, since a module can add to the places of its imports
        held = found.spec.walk() if isinstance(found, Mixture) else ()
        members = {k: v for one in held for k, v in one._contents(table_sizes).items()}
        return {**self._files(table_sizes), **members}


@dataclass(frozen=True, eq=False)
class ObjectSpec(Spec):
    """A policy, or its class, given in Python."""

    kind = "object"
    source: object
    _is_code, _is_fixed = True, False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjectSpec) and other.source is self.source

    def load(self) -> Policy | Mixture:
        return _made(self.source, self)

    def _files(self, table_sizes: Collection[int]) -> dict[str, Path]:
        base = self.source.base if isinstance(self.source, Styled) else self.source
        return Spec.parse(base.name).files(table_sizes) if isinstance(base, ShippedAgent) else {}


def load_policy(spec: PolicySpec, **style: float) -> Policy:
    """The policy that a spec names.

    Args:
        spec: A policy, which is returned as it is, or one of these forms. `label=` before any of
            them names the policy in results.

            - A bot: `greedy`, `search:samples=256`.
            - A shipped agent, `ppo-v2`, `ppo-v1` or `ppo-v0` (also `ppo`), or a checkpoint's path.
              They sample their picks. Add `:argmax` for the likeliest pick, and `:any-size` for a
              table size that was not trained.
            - `module:attribute` or `file.py:attribute`: a policy, or a class that makes one.
              Arguments follow as `:key=value`. This runs the module.
            - `file.py`: that file's `policy`, named after the file.
            - `sb3:model.zip`: an SB3 model. This unpickles the file, so trust it first.
            - `guided:SPEC`, `guided:worlds=512:SPEC`: a `Guided` search on a policy with
              `probabilities`. In `guided:rivals=train-v1:SPEC`, the rivals are a policy, a
              population or an opponent model.
            - `adaptive-v1`: the shipped search, which learns who its opponents are.
        **style: Settings of a `Style`, for a policy that has `probabilities`. They can also follow
            the text, as in `ppo-v1:temperature=2:clubs=3`.

    Returns:
        A callable `policy(view, rng)`.
    """
    parsed = StyledSpec.of(Spec.parse(spec), style) if style else Spec.parse(spec)
    if isinstance(loaded := parsed.load(), Mixture):
        raise InputError(
            f"{plain(parsed.label)} is a population, and one policy is needed here. Name a "
            f"member, such as {plain(loaded.spec.parts[0].label)}."
        )
    return loaded


def policy_name(spec: object) -> str:
    """What to call a policy or a population in results and messages.

    Args:
        spec: A spec, a policy or a population.

    Returns:
        Its label if it has one, and otherwise its text or its name. `folder/ada.py` is `ada`.
    """
    if isinstance(spec, Spec):
        return spec.label
    if isinstance(spec, str):
        return _file_name(split_label(spec.strip())[0])
    if isinstance(spec, os.PathLike):
        return _file_name(os.fspath(spec).strip())
    return str(getattr(spec, "name", None) or getattr(spec, "__name__", type(spec).__name__))


def split_specs(text: str) -> list[str]:
    """The specs of a list with commas.

    After an option, `key=value` is one more, unless the value is plainly a policy: a bot, an
    agent, a .safetensors file, or a form with a colon.
    """
    specs: list[str] = []
    for piece in cut(",", text):
        key, equals, value = (part.strip() for part in piece.partition("="))
        name = re.sub(r"-\d+$", "", value.lower())  # a member's number
        is_named = name in (*BOTS, *AGENTS, *SEARCHES, *MEMBERS, *POPULATION_NAMES)
        is_policy = is_named or value.lower().endswith(".safetensors") or cut(":", f"={value}")[1:]
        last = specs[-1] if specs else ""
        guided = re.search(r"guided:(.*)", last, re.IGNORECASE)
        lacks_policy = guided and not split_budget(guided[1])[1]
        is_option = equals and key.isidentifier() and re.search(r":\s*\w+\s*=", last)
        if lacks_policy or (is_option and not is_policy):
            specs[-1] += f",{piece}"
        else:
            specs.append(piece)
    return specs


def after_word(word: str, text: str) -> str | None:
    """What follows `word:` in `text`, unless that names the user's own file or module."""
    first, _, rest = text.partition(":")
    is_ours = first.lower() == word and not names_a_file(text) and not _is_the_users_module(text)
    return rest if is_ours else None


def counts(name: str, options: Mapping[str, Value], allowed: Collection[str]) -> dict[str, int]:
    """The options, which must be whole numbers under the `allowed` keys."""
    checked = {}
    for key, value in options.items():
        if key not in allowed or type(value) is not int or value < 0:
            takes = ", ".join(f"{key}=N with a whole number N" for key in allowed) or "no options"
            option = quoted(f"{key}={value}".removesuffix("="))
            raise InputError(f"Bad option {option} for {name}, which takes {takes}.")
        checked[key] = value
    return checked


@functools.cache
def _forms() -> tuple[type[Spec], ...]:
    """The forms that a word announces, in the order in which they are tried.

    Populations and searches are made of specs and named by specs, so those two are imported late.
    """
    from cascade_env.policies.population import PopulationSpec
    from cascade_env.search.spec import GuidedSpec

    return StyledSpec, BotSpec, AgentSpec, SB3Spec, PopulationSpec, GuidedSpec


def _is_the_users_module(text: str) -> bool:
    """Whether `search:act` could mean the user's own search.py. A mere folder is no module."""
    if not _CODE.fullmatch(text):
        return False
    name = text.partition(":")[0]
    return is_file(f"{name}.py") or bool(getattr(importlib.util.find_spec(name), "origin", None))


def _file_name(text: str) -> str:
    """The name of a file of Python, without its folder and suffix. Other text stays as it is."""
    return Path(text).stem if text.lower().endswith(".py") and is_file(text) else text


def _located(text: str) -> Spec:
    """The forms that start with a path or a module."""
    source, flags = split_flags(text)
    path = user_path(source)
    for end in re.finditer(r"(?i)\.py(?=:|$)", text):  # a file that exists, whatever its path is
        file, rest = text[: end.end()], text[end.end() :]
        code = _CODE.fullmatch(f"file{rest}") or _CODE.fullmatch(f"file:policy{rest}")
        if code and is_file(file):
            return CodeSpec(file, code[2], options=read_arguments(code[3] or ""))
    code = _CODE.fullmatch(text)
    if is_file(path) or (path.suffix.lower() == ".safetensors" and not (code and code[3])):
        if path.suffix.lower() == ".py":
            raise InputError(f"{plain(path)} is code, and has no flags. Leave them out.")
        return CheckpointSpec(source, options=flags)
    if flags and re.fullmatch(r"\w+(-\w+)+", source):  # as shipped names are, and no module is
        raise InputError(
            f"{quoted(source)} is no shipped agent or checkpoint, and only those take :argmax and "
            ":any-size. Check the name, or leave the flag out."
        )
    if code:
        return CodeSpec(code[1], code[2], options=read_arguments(code[3] or ""))
    if text and os.path.isdir(path):  # noqa: PTH112
        raise InputError(
            f"{plain(path)} is a folder. Name a checkpoint in it, such as final.safetensors."
        )
    if path.suffix.lower() == ".py":
        raise InputError(f"There is no file {plain(path)}. Check the path.")
    if option := re.search(r":\s*(\w+)\s*=", text):  # a network takes no options but a style's
        Style.of({option[1]: 0})
    names = [*BOTS, *AGENTS, *SEARCHES]
    close = suggestion(text, [*names, *MEMBERS, *POPULATION_NAMES])
    raise InputError(
        f"Unknown policy {quoted(text)}.{close} Use one of {', '.join(names)}; a .safetensors "
        "checkpoint; file.py, file.py:attribute or module:attribute; sb3:model.zip; or guided: "
        "before one of these."
    )


def _takes(maker: object, key: str) -> bool:
    """Whether `maker` is a class or function that makes a policy, and has this argument."""
    if hasattr(maker, "probabilities") and not inspect.isclass(maker):
        return False
    try:
        inspect.signature(maker).bind_partial(**{key: None})  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    return True


def _existing(*names: str) -> dict[str, Path]:
    return {name: user_path(name) for name in names if is_file(name)}


def _made(found: object, spec: Spec) -> Policy | Mixture:
    """`found` itself, or what that class or function makes from the spec's options."""
    name = plain(spec.text or spec.label)
    if callable(found) and (inspect.isclass(found) or spec.options):
        try:
            found = found(**spec.options)
        except (Exception, SystemExit) as error:
            given = "with these arguments" if spec.options else "without arguments"
            raise InputError(
                f"Cannot make a {name} {given}: {plain(error)}. Name an instance instead, or give "
                "its arguments as in file.py:Class:key=value."
            ) from error
    elif spec.options:
        raise InputError(f"{name} is {quoted(found)}, which takes no arguments. Leave them out.")
    if not (callable(found) or isinstance(found, Mixture)):
        raise InputError(
            f"{name} is {quoted(found)}, not a policy. A policy is called as policy(view, rng) and "
            "returns one card per game."
        )
    return found
