"""`Spec`: what a user typed for a policy, taken apart once. Nothing is loaded or run here."""

import importlib.util
import os
import re
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from cascade_env._support.files import PathLike, user_path
from cascade_env.agents.shipped import (
    AGENTS,
    MEMBERS,
    POPULATIONS,
    ShippedAgent,
    agent_path,
    split_flags,
)
from cascade_env.bots import BOTS
from cascade_env.engine.policy import Policy
from cascade_env.errors import InputError, plain, quoted, suggestion
from cascade_env.search.rivals import default_rivals_files

_LABEL = re.compile(r"([^=:,/\\]+)=(.*)", re.DOTALL)
_CODE = re.compile(r"(.+?):((?!\d)\w+(?:\.(?!\d)\w+)*)(?::(\s*\w+\s*=.*))?", re.DOTALL)
_BUDGET = re.compile(
    r"((?:\s*(?:worlds|options|depth|rivals)\s*=[^:,]*[:,]?)*)(.*)", re.DOTALL | re.IGNORECASE
)
_WORDS = {"true": True, "false": False, "none": None}
_NEXT_ARGUMENT = re.compile(r"[:,](?=\s*\w+\s*=)")


@dataclass(frozen=True)
class Spec:
    """A policy as it was named. `load_policy` takes one, and lists the forms."""

    #: As typed, label included; None for a policy object.
    text: str | None
    #: What to call it in results and messages.
    label: str
    kind: Literal["bot", "agent", "checkpoint", "sb3", "code", "guided", "object", "population"]
    #: The bot's or agent's name, the path, the module, the guided `Spec`, the policy object, or a
    #: population's pairs of a `Spec` and a weight.
    source: Any
    #: For code: the dotted name inside `source`.
    attribute: str = ""
    #: Keyword arguments of whatever makes the policy.
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, spec: Any) -> "Spec":
        """Take `spec` apart, or raise an `InputError` that lists the forms."""
        if isinstance(spec, Spec):
            return spec
        if isinstance(population := getattr(spec, "_population", None), Spec):
            return population
        if callable(spec):
            return cls(None, policy_name(spec), "object", spec)
        if not isinstance(spec, str | os.PathLike):
            raise InputError(f"A policy is a name, a path or a callable, not {quoted(spec)}.")
        text = os.fspath(spec).strip()
        if not isinstance(spec, str):
            return _located(text)
        label, rest = split_label(text)
        return replace(_named(rest) or _located(rest), text=text, label=label)

    def files(self, table_sizes: Collection[int]) -> dict[str, Path]:
        """The files of weights, code and data that it plays from, by the names to record.

        A module's own file is known only once it has been loaded.
        """
        if self.kind == "agent" or isinstance(self.source, ShippedAgent):
            name = self.source if self.kind == "agent" else self.source.name.partition(":")[0]
            return {path.name: path for path in (agent_path(name, size) for size in table_sizes)}
        if self.kind == "population":
            return {k: v for one, _ in self.source for k, v in one.files(table_sizes).items()}
        if self.kind == "guided":
            told = self.options.get("rivals")
            models = Spec.parse(told).files if told else default_rivals_files
            return self.source.files(table_sizes) | models(table_sizes)
        names = {}
        if self.kind in ("checkpoint", "sb3"):
            suffixes = ("", ".zip") if self.kind == "sb3" else ("",)
            names = {self.source + suffix: self.source + suffix for suffix in suffixes}
        elif self.kind == "code":
            names = {self.source: getattr(sys.modules.get(self.source), "__file__", self.source)}
            names |= {value: value for value in self.options.values() if isinstance(value, str)}
        return {name: user_path(path) for name, path in names.items() if path and _is_file(path)}


PolicySpec = PathLike | Policy | Spec


def policy_name(spec: Any) -> str:
    """What to call a policy or a population in results and messages."""
    if isinstance(spec, Spec):
        return spec.label
    if isinstance(spec, str):
        return split_label(spec.strip())[0]
    if isinstance(spec, os.PathLike):
        return os.fspath(spec).strip()
    return str(getattr(spec, "name", None) or getattr(spec, "__name__", type(spec).__name__))


def split_label(text: str) -> tuple[str, str]:
    """The label and the rest of `label=rest`; `text` twice without one.

    A file or folder that exists keeps its name, as in `lr=0.1/final.safetensors`.
    """
    labelled = _LABEL.fullmatch(text)
    if labelled is None or os.path.lexists(re.split(r"[/\\]", text)[0]) or _names_a_file(text):
        return text, text
    return labelled[1].strip(), labelled[2].strip()


def split_specs(text: str) -> list[str]:
    """The specs of a list with commas.

    After an option, `key=value` is one more, unless the value is plainly a policy: a bot, an
    agent, a .safetensors file, or anything with a colon.
    """
    specs: list[str] = []
    for piece in text.split(","):
        _, equals, value = (part.strip().lower() for part in piece.partition("="))
        is_policy = value in (*BOTS, *AGENTS, *MEMBERS, *POPULATIONS) or re.search(
            r":|\.safetensors$", value
        )
        guided = re.search(r"guided:(.*)", specs[-1], re.IGNORECASE) if specs else None
        lacks_policy = guided and not _BUDGET.sub(r"\2", guided[1], 1)
        has_options = specs and re.search(r":\s*\w+\s*=", specs[-1])
        if lacks_policy or (equals and has_options and not is_policy):
            specs[-1] += f",{piece}"
        else:
            specs.append(piece)
    return specs


def _named(text: str) -> Spec | None:
    """The forms that start with a word of ours."""
    typed, _, options = text.partition(":")
    name = typed.lower()
    if name in BOTS and not (_CODE.fullmatch(text) and _is_module(typed)):
        return Spec(text, text, "bot", name, options=_arguments(options.lower()))
    if text.lower() in POPULATIONS:
        return Spec(text, text, "population", tuple((_named(one), 1) for one in POPULATIONS[name]))
    if name == "population" and not _is_the_users(typed, text):
        return Spec(text, text, "population", tuple(map(_weighted, options.split("+"))))
    if name == "guided" and not _is_the_users(typed, text):
        budget, guide = _BUDGET.fullmatch(options).groups()  # type: ignore[union-attr]
        is_ours = guide.partition(":")[0].lower() in (*BOTS, *AGENTS, *MEMBERS)
        is_late = is_ours and re.search(r":(worlds|options|depth|rivals)=", guide)
        if is_late or guide.strip().lower().startswith("guided:") or not guide.strip():
            raise InputError(
                f"After guided: comes one policy with probabilities, not {quoted(guide)}. Write it "
                "as in guided:ppo-v1, or with a budget as in guided:worlds=512:ppo-v1."
            )
        return Spec(text, text, "guided", Spec.parse(guide), options=_arguments(budget.lower()))
    agent, flags = split_flags(text)
    if (agent := agent.lower().removesuffix(":")) in (*AGENTS, *MEMBERS):
        return Spec(text, text, "agent", agent, options={"argmax": "argmax" in flags})
    return Spec(text, text, "sb3", options) if name == "sb3" else None


def _weighted(text: str) -> tuple[Spec, Any]:
    """A population's member, as in `greedy` or `ppo-v0*3`."""
    member, star, weight = text.rpartition("*")
    return (Spec.parse(member), _value(weight.strip())) if star else (Spec.parse(text), 1)


def _is_the_users(word: str, text: str) -> bool:
    """Whether `text`, which starts with a word of ours, names the user's own file or module."""
    return _names_a_file(text) or bool(_CODE.fullmatch(text) and _is_module(word))


def _located(text: str) -> Spec:
    """The forms that start with a path or a module."""
    source, flags = split_flags(text)
    path = user_path(source)
    file, _, attribute = text.rpartition(":")
    if file.endswith(".py") and _is_file(file) and _CODE.fullmatch(f"file:{attribute}"):
        return Spec(text, text, "code", file, attribute)  # whatever the path looks like
    code = _CODE.fullmatch(text)
    if _is_file(path) or (path.suffix.lower() == ".safetensors" and not (code and code[3])):
        if path.suffix.lower() == ".py":
            raise InputError(f"Name the policy inside the file too: {plain(path)}:attribute.")
        return Spec(text, text, "checkpoint", source, options=flags)
    if code:
        return Spec(text, text, "code", code[1], code[2], _arguments(code[3] or ""))
    if text and os.path.isdir(path):  # noqa: PTH112
        raise InputError(
            f"{plain(path)} is a folder. Name a checkpoint in it, such as final.safetensors."
        )
    names = [*BOTS, *AGENTS]
    close = suggestion(text, [*names, *MEMBERS, *POPULATIONS])
    raise InputError(
        f"Unknown policy {quoted(text)}.{close} Use one of {', '.join(names)}; a .safetensors "
        "checkpoint; module:attribute or file.py:attribute; sb3:model.zip; or guided: before one "
        "of these."
    )


def _arguments(text: str) -> dict[str, Any]:
    """`key=value` pairs, separated by colons or commas."""
    arguments = {}
    for pair in filter(None, _NEXT_ARGUMENT.split(text.strip(",: "))):
        key, _, value = (part.strip() for part in pair.partition("="))
        arguments[key] = _value(value)
    return arguments


def _value(text: str) -> Any:
    """A number, true, false or none; otherwise text, without its quotes and with `~` expanded."""
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else int(text)
    except ValueError:
        pass
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text, re.IGNORECASE):
        return float(text)
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    return os.path.expanduser(text)  # noqa: PTH111


def _is_file(path: PathLike) -> bool:
    return os.path.isfile(user_path(path))  # noqa: PTH113 (Path.is_file raises for a long name)


def _names_a_file(text: str) -> bool:
    """Whether all of `text` is a file's path, but for flags or one attribute."""
    return _is_file(split_flags(text)[0]) or _is_file(text.rpartition(":")[0])


def _is_module(name: str) -> bool:
    """Whether `search:act` could mean the user's own search.py."""
    return Path(f"{name}.py").is_file() or importlib.util.find_spec(name) is not None
