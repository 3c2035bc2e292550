"""The policies that a recipe names, loaded and checked before a run writes anything."""

import operator
from collections.abc import Iterable
from typing import Any

from cascade_env.agents.checkpoint import Checkpoint
from cascade_env.agents.encoders import RAW
from cascade_env.agents.network import NetworkPolicy
from cascade_env.agents.shipped import ShippedAgent, shipped_files, split_flags
from cascade_env.engine.policy import Policy
from cascade_env.errors import InputError, plain
from cascade_env.policies import Spec, check_rules, load_policy
from cascade_env.policies.population import Population, load_opponent
from cascade_env.policies.spec import ObjectSpec
from cascade_training.plugins import digests
from cascade_training.recipe import NETWORKS, Recipe
from cascade_training.run.folder import Inputs, Start


def weights_of(policy: Policy, players: int) -> Checkpoint | None:
    """The checkpoint with which `policy` plays this table size, if it is a network."""
    if isinstance(policy, ShippedAgent):
        policy = policy.network(players)
    return policy.checkpoint if isinstance(policy, NetworkPolicy) else None


def architecture(checkpoint: Checkpoint) -> dict[str, object]:
    """The recipe settings that a run must share with the checkpoint that it starts from."""
    keys = ["observation", "encoder"]
    if checkpoint.network in NETWORKS:  # a file's word for any other must not make code run
        keys += ["network", "hidden"]
    return {key: getattr(checkpoint, key) for key in keys}


def load_init(spec: str, players: int) -> Checkpoint:
    checkpoint = weights_of(load_policy(shipped_files().get(spec.lower(), spec)), players)
    if checkpoint is None:
        raise InputError(f"init names {plain(spec)}, which has no weights. Name a checkpoint.")
    if checkpoint.encoder == RAW:
        raise InputError(
            f"init names {plain(spec)}, which was exported. Name one that a run wrote."
        )
    return checkpoint


def read_inputs(recipe: Recipe) -> Inputs:
    inputs = Inputs(load_init(recipe.init, recipe.players) if recipe.init else None)
    for key, value in architecture(inputs.init).items() if inputs.init else ():
        if getattr(recipe, key) != value and not _extends(recipe, key, value):
            raise InputError(
                f"init names a network whose {key} is {value!r}, but the recipe has "
                f"{getattr(recipe, key)!r}. Make them equal."
            )
    for key in "bots", "opponents", "eval_against":
        for spec in getattr(recipe, key):
            try:
                opponent = load_opponent(spec)
                for one in recipe.by_game():
                    check_rules(opponent, one.rules)
            except InputError as error:
                raise InputError(f"In the recipe's {key}: {error}") from error
            named = [(spec, opponent)]
            if isinstance(opponent, Population) and not Spec.parse(spec).runs_code:
                texts = (member.text for member in opponent.spec.parts)
                named = list(zip(texts, opponent.policies, strict=True))
            for text, policy in named:
                if isinstance(policy, NetworkPolicy):
                    inputs.opponents[text] = policy.checkpoint
    return inputs


def _extends(recipe: Recipe, key: str, old: Any) -> bool:
    """Whether the recipe's setting only adds to that of the weights that it starts from."""
    new = getattr(recipe, key)
    if key == "hidden" and recipe.network == "mlp":
        return len(new) == len(old) and all(map(operator.ge, new, old))
    return (old, new) == ("memory", "match")


def check_code(start: Start) -> None:
    """Note the files of a new run's code and opponents, and hold a resumed one to them."""
    recipe = start.recipe
    code = recipe.network, recipe.algorithm, *recipe.loss
    found = digests(
        code + recipe.bots + recipe.opponents + recipe.eval_against, start.inputs.opponents
    )
    if changed := [name for name, old in start.inputs.code.items() if found.get(name, old) != old]:
        raise InputError(
            f"{plain(changed[0])} has changed since the run began. Put it back, or go on with the "
            "new one by cascade train --resume DIR --allow-changes."
        )
    start.inputs.code = found | start.inputs.code


def policies(
    specs: Iterable[str], inputs: Inputs, players: int, *more_sizes: int
) -> dict[str, Policy | Population]:
    """Spec -> opponent, with checkpoint files taken from the run's own copies."""

    def own_copy(text: str) -> NetworkPolicy:
        flags = split_flags(text)[1]  # not a whole parse, since the file may be gone
        return NetworkPolicy(inputs.opponents[text], name=text, **flags)

    def copied(part: Spec) -> Spec:
        is_copied = part.text and part.text in inputs.opponents
        return ObjectSpec(own_copy(str(part.text)), label=part.label) if is_copied else part

    def load(text: str) -> Policy | Population:
        if text in inputs.opponents:
            return own_copy(text)
        policy = load_opponent(Spec.parse(text).map(copied))
        return (
            policy.network(players)
            if isinstance(policy, ShippedAgent) and not more_sizes
            else policy
        )

    return {text: load(text) for text in specs}
