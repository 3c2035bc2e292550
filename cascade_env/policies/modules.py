"""Calling and checking a user's torch module, for the trainer, `TorchPolicy` and `export`."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from cascade_env.agents.encoders import Encoding
from cascade_env.agents.features import encode_view
from cascade_env.engine.trials import trial_views
from cascade_env.engine.view import View
from cascade_env.errors import InputError, PolicyError, plain, quoted
from cascade_env.game.rules import Rules
from cascade_env.styles import random_style

CONTRACT = (
    "A network's forward(x) returns logits and a value. With initial_state(batch), which gives a "
    "tensor or a tuple of them, its forward(x, state) returns logits, a value and the next state. "
    "A dict of extras may follow."
)
#: Weights below this size would hide a fault from the check.
_FAINT = 0.02


class Passed(NamedTuple):
    """A network's outputs for (B, features), or with a time axis after B."""

    logits: Tensor
    value: Tensor
    #: What its submodule `head` was given, if it has one.
    latent: Tensor | None
    #: The dict that it returned last, if it did.
    extras: dict[str, Tensor]
    state: Any = None


class Player(nn.Module):
    """A module that learned elsewhere, with the outputs that `CONTRACT` names.

    The module may give probabilities, no value, and further outputs, which are dropped.
    """

    def __init__(self, inner: nn.Module, choices: int) -> None:
        super().__init__()
        self.inner, self.choices = inner, choices
        #: Whether every call has given a value for each game. If not, a filler stands in.
        self.has_value = True
        if is_recurrent(inner):
            self.initial_state = inner.initial_state

    def forward(self, x: Tensor, *state: Any) -> tuple[Any, ...]:
        outputs, wanted = split_extras(self.inner(x, *state))[0], (x.shape[0], self.choices)
        first, *more = outputs or [None]
        if wanted[0] == 1 and _shapes(first) == wanted[1:]:  # it ends in `squeeze()`
            first = first[None]
        if _shapes(first) != wanted:
            raise PolicyError(
                f"The network returned {_shapes(outputs)}, so its logits are {_shapes(first)}, not "
                f"a tensor of shape {wanted}. Give the part of it that ends in one logit per card."
            )
        after = [more.pop()] if state and more else []
        self.has_value &= bool(more) and torch.is_tensor(more[0]) and more[0].numel() == wanted[0]
        value = more[0].reshape(-1) if self.has_value else x[:, 0] * 0
        return _as_logits(first), value, *after

    def check_memory(self, name: str, x: Tensor) -> None:
        """Refuse a module that takes its last output back, and would be played without it."""
        outputs, again = split_extras(self.inner(x))[0], None
        takes_mask = "mask" in str(list(inspect.signature(self.inner.forward).parameters)[1:2])
        if len(outputs) > 1 + self.has_value and not takes_mask:
            with suppress(Exception):
                again = self.inner(x, outputs[-1])[0]
        if again is not None and not _alike([again], outputs[:1]):
            raise InputError(
                f"The network {plain(name)} takes a state, but has no initial_state. {CONTRACT}"
            )


def _as_logits(outputs: Tensor) -> Tensor:
    """(B, choices) outputs, with each row of probabilities replaced by its logarithms."""
    number = torch.finfo(outputs.dtype)
    sums_to_one = (outputs.sum(-1, keepdim=True) - 1).abs() < max(1e-5, 2 * number.eps)
    is_distribution = sums_to_one & (outputs.amin(-1, keepdim=True) >= 0)
    return torch.where(is_distribution, outputs.clamp(min=number.tiny).log(), outputs)


def split_extras(outputs: Any) -> tuple[Sequence[Any], dict[str, Any]]:
    """A network's one or several outputs without the dict that may end them, and that dict."""
    listed = outputs if isinstance(outputs, tuple | list) else [outputs]
    has_extras = len(listed) > 1 and isinstance(listed[-1], Mapping)
    return (listed[:-1], dict(listed[-1])) if has_extras else (listed, {})


def is_recurrent(network: nn.Module) -> bool:
    return hasattr(network, "initial_state")


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """No gradients and no dropout. Each submodule gets its mode back."""
    modes = {module: module.training for module in network.modules()}
    try:
        with torch.no_grad():
            network.eval()
            yield
    finally:
        for module, training in modes.items():
            module.training = training


def as_input(network: nn.Module, features: np.ndarray) -> Tensor:
    """On the device and of the type of the network's weights."""
    return torch.from_numpy(features).to(next(network.parameters(), torch.empty(0)))


def step(network: Any, features: Tensor, state: Any = None) -> Passed:
    """One turn, or a recurrent network's whole matches as (B, T, features).

    A recurrent network without a `state` starts a match.
    """
    if features.ndim == 3 and not hasattr(network, "unroll"):
        return _turn_by_turn(network, features)
    if is_recurrent(network) and state is None:
        state = _first_state(network, features)
    forward = network.unroll if features.ndim == 3 else network
    seen: list[Any] = [None]
    with ExitStack() as hooks:
        if isinstance(head := getattr(network, "head", None), nn.Module):
            hooks.enter_context(head.register_forward_pre_hook(lambda _, x: seen.extend(x[:1])))
        outputs = forward(features) if state is None else forward(features, state)
    (logits, value, *after), extras = split_extras(outputs)
    axes, latent = features.shape[:-1], seen[-1]
    fits = torch.is_tensor(latent) and latent.shape[: len(axes)] == axes
    return Passed(logits, value, latent if fits else None, extras, *after)


def _first_state(network: Any, features: Tensor) -> Any:
    return tree_map(lambda part: part.to(features.device), network.initial_state(len(features)))


def batch_axes(network: Any) -> list[int]:
    """The axis of games in each part of a state: -1 unless there is just one."""
    sizes = (map(np.shape, tree_leaves(network.initial_state(games))) for games in (1, 2))
    grown = (np.flatnonzero(np.subtract(two, one)) for one, two in zip(*sizes, strict=True))
    return [int(axes[0]) if len(axes) == 1 else -1 for axes in grown]


def restarted(network: Any, state: Any, starts: Tensor) -> Any:
    """A copy of the state, in which the games of the (B,) flags start a match."""
    axes = iter(batch_axes(network))

    def mixed(part: Tensor, first: Tensor) -> Tensor:
        flags = starts.reshape(-1, *[1] * (part.ndim - 1 - next(axes)))
        return torch.where(flags.to(part.device), first.to(part), part)

    return tree_map(mixed, state, network.initial_state(len(starts)))


def _turn_by_turn(network: Any, features: Tensor) -> Passed:
    turns, state = [], None
    for turn in features.unbind(1):
        turns.append(step(network, turn, state))
        state = turns[-1].state
    logits, values, seen, given, _ = zip(*turns, strict=True)
    by_turn = {key: [one[key] for one in given] for key in given[0]}
    extras = {
        k: torch.stack(v, 1) if v[0].ndim else torch.stack(v).mean() for k, v in by_turn.items()
    }
    latent = None if seen[0] is None else torch.stack(seen, 1)
    return Passed(torch.stack(logits, 1), torch.stack(values, 1), latent, extras)


def styled_views(rules: Rules, games: int) -> list[View]:
    """The `trial_views` among players of random styles, which an informed network is shown."""
    rng = np.random.default_rng(0)
    styles = [random_style(rng).row for _ in range(rules.num_players)]
    return trial_views(rules, games, styles=styles)


def check_module(network: Any, name: str, encoding: Encoding, rules: Rules) -> Passed:
    """Raise an `InputError` unless the network keeps `CONTRACT` in this game.

    It returns the network's outputs for the games on which it was tried.
    """
    turns = [encode_view(encoding, view).features for view in styled_views(rules, 5)[:4]]
    inputs = as_input(network, np.stack(turns, 1))
    try:
        with evaluating(network):
            for games in 3, 1:
                _check_shapes(network, name, inputs[:games, 0], encoding.choices)
            if isinstance(network, Player) and not is_recurrent(network):
                network.check_memory(name, inputs[:, 0])
            with _without_faint_weights(network):
                _check_routes(network, name, inputs)
            return _turn_by_turn(network, inputs)
    except InputError:
        raise
    except PolicyError as error:
        raise InputError(str(error)) from None
    except (Exception, SystemExit) as error:
        raise InputError(
            f"The network {plain(name)} failed: {type(error).__name__}: {plain(error)[:500]}. "
            + CONTRACT
        ) from error


def _check_shapes(network: Any, name: str, x: Tensor, choices: int) -> None:
    batch = len(x)
    state = [network.initial_state(batch)] if is_recurrent(network) else []
    for one in state:
        is_tensors = not isinstance(one, Mapping) and all(map(torch.is_tensor, tree_leaves(one)))
        if not is_tensors or min(batch_axes(network), default=-1) < 0:
            raise InputError(
                f"For a batch of {batch}, the state of {plain(name)} is {_shapes(one)}. Each of "
                f"its tensors needs one axis of games. {CONTRACT}"
            )
    outputs, extras = split_extras(network(x, *(_first_state(network, x) for _ in state)))
    for key, extra in extras.items():
        if not torch.is_tensor(extra) or extra.shape[:1] not in ((), (batch,)):
            raise InputError(
                f"The extra {quoted(key)} of the network {plain(name)} is {_shapes(extra)} for "
                f"a batch of {batch}. Give a tensor with a row for each game, or with no axis. "
                "A loss finds weights in batch.network."
            )
    found, wanted = _shapes(outputs), [(batch, choices), (batch,), *_shapes(state)]
    if found != wanted:
        raise InputError(
            f"For a batch of {batch}, the network {plain(name)} returned {found}"
            + (f" from the state {_shapes(state)[0]}" if state else "")
            + f", where the shapes {wanted} are needed. {CONTRACT}"
        )


@contextmanager
def _without_faint_weights(network: nn.Module) -> Iterator[None]:
    """It writes through `data`, which leaves a backward pass that is under way valid."""
    generator = torch.Generator().manual_seed(0)
    weights = (one.data for one in network.parameters() if not nn.parameter.is_lazy(one))
    faint = [(w, w.clone()) for w in weights if w.is_floating_point() and (w.abs() < _FAINT).all()]
    try:
        for weight, _ in faint:
            weight += _FAINT * torch.randn(weight.shape, generator=generator).to(weight)
        yield
    finally:
        for weight, before in faint:
            weight.copy_(before)


def _check_routes(network: Any, name: str, inputs: Tensor) -> None:
    """A game's outputs must be the same alone as in a batch, and through `unroll` as by turn."""
    by_turn, alone = _turn_by_turn(network, inputs), _turn_by_turn(network, inputs[2:3])
    # A layer that is quantised as it runs takes its scale from the whole batch.
    is_coarse = any("quantized" in type(one).__module__ for one in network.modules())
    if not _alike([output[2:3] for output in by_turn[:2]], alone[:2], is_coarse):
        raise InputError(
            f"The network {plain(name)} gives a game other outputs alone than in a batch. Keep the "
            "rows apart, as batch_first=True does in torch's attention and recurrent layers, and "
            "use no randomness or counters in eval mode."
        )
    at_once = step(network, inputs) if is_recurrent(network) else by_turn
    is_whole = _shapes(at_once.extras) == _shapes(by_turn.extras)
    if not (is_whole and _alike(at_once[:2], by_turn[:2])):
        raise InputError(
            f"The unroll of the network {plain(name)} gives other outputs than its forward "
            "does turn by turn. Mend it, or remove it."
        )


def _alike(ours: Sequence[Tensor], theirs: Sequence[Tensor], coarse: bool = False) -> bool:
    """Equal but for rounding, which grows with a typical output, in half precision and in TF32."""
    for one, other in zip(ours, theirs, strict=True):
        share = 1e-4 if one.is_cpu and one.element_size() >= 4 and not coarse else 3e-2
        rounding = share * (1 + other.abs().nan_to_num(0, 0).median().item())
        if one.shape != other.shape or not torch.allclose(one, other, 10 * share, rounding, True):
            return False
    return True


def _shapes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shapes(one) for key, one in value.items()}
    if isinstance(value, tuple | list):
        return list(map(_shapes, value))
    return tuple(value.shape) if isinstance(value, Tensor) else type(value).__name__
