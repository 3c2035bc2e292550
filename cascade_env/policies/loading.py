"""From a spec to the policy that it names."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from cascade_env._support.files import user_path
from cascade_env.agents.shipped import ShippedAgent
from cascade_env.bots import BOTS
from cascade_env.engine.policy import Policy
from cascade_env.errors import CheckpointError, InputError, plain, quoted
from cascade_env.policies.importing import load_attribute, load_sb3
from cascade_env.policies.spec import PolicySpec, Spec
from cascade_env.search import Guided


def load_policy(spec: PolicySpec) -> Policy:
    """The policy that `spec` names. A policy itself is returned as it is.

    - A bot: `greedy`, `search:samples=256`.
    - A shipped agent, `ppo-v1` or `ppo-v0` (also `ppo`), or the path of a checkpoint. They sample
      their picks; add `:argmax` for the likeliest pick, and `:any-size` for a table size that was
      not trained.
    - `module:attribute` or `file.py:attribute`: a policy, or a class that makes one. Arguments
      follow as `:key=value`. This runs the module.
    - `sb3:model.zip`: a MaskablePPO model. This unpickles the file, so trust it first.
    - `guided:SPEC`, `guided:worlds=512:SPEC`: a `Guided` search on a policy with `probabilities`.
      `guided:rivals=train-v1:SPEC` is told that its rivals are from that population.

    `label=` before any of these names it in results.
    """
    spec = Spec.parse(spec)
    match spec.kind:
        case "bot":
            return BOTS[spec.source](**_counts(spec, spec.source, BOTS[spec.source]))
        case "guided":
            budget = {key: value for key, value in spec.options.items() if key != "rivals"}
            counts = _counts(replace(spec, options=budget), "guided", Guided)
            return Guided(spec.source, spec.options.get("rivals"), **counts)
        case "population":
            raise InputError(
                f"{plain(spec.label)} is a population, and one policy is needed here. Name a "
                f"member, such as {plain(spec.source[0][0].label)}."
            )
        case "agent":
            return ShippedAgent(spec.source, **spec.options)
        case "checkpoint":
            from cascade_env.agents.checkpoint import load_checkpoint
            from cascade_env.agents.network import NetworkPolicy

            path = user_path(spec.source)
            if spec.label != spec.text and not path.exists():
                raise CheckpointError(
                    f"There is no checkpoint {plain(path)}, with {quoted(spec.label)} read as its "
                    "label. Check the path."
                )
            return NetworkPolicy(load_checkpoint(path), name=str(path), **spec.options)
        case "sb3":
            return load_sb3(user_path(spec.source))
        case "code":
            return _as_policy(load_attribute(spec.source, spec.attribute), spec)
        case "object":
            return _as_policy(spec.source, spec)


def _counts(spec: Spec, name: str, maker: Callable[..., Policy]) -> Mapping[str, int]:
    """The spec's options, which must be among the whole numbers that `maker` takes."""
    allowed = [
        key for key in inspect.signature(maker).parameters if key not in ("policy", "rivals")
    ]
    for key, value in spec.options.items():
        if key not in allowed or type(value) is not int or value < 0:
            takes = ", ".join(f"{key}=N with a whole number N" for key in allowed) or "no options"
            option = quoted(f"{key}={value}".removesuffix("="))
            raise InputError(f"Bad option {option} for {name}, which takes {takes}.")
    return spec.options


def _as_policy(found: Any, spec: Spec) -> Policy:
    name = plain(spec.text or spec.label)
    if inspect.isclass(found) or spec.options:
        try:
            found = found(**spec.options)
        except Exception as error:
            given = "with these arguments" if spec.options else "without arguments"
            raise InputError(
                f"Cannot make a {name} {given}: {plain(error)}. Name an instance instead, or give "
                "its arguments as in file.py:Class:key=value."
            ) from error
    if not callable(found):
        raise InputError(
            f"{name} is {quoted(found)}, not a policy. A policy is called as policy(view, rng) and "
            "returns one card per game."
        )
    return found
