"""`fit`: an opponent model from collected games."""

import copy
import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from cascade_env._support.files import PathLike
from cascade_env._support.outputs import check_out, work_towards
from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env.agents.opponent_model import MAX_NAMED, STRANGER, OpponentModel, input_size
from cascade_env.datasets.games import Games
from cascade_env.errors import InputError, check_int, quoted, suggestion
from cascade_env.game.cards import NUM_KINDS, TASTES
from cascade_training.modelling.picks import Data, Picks
from cascade_training.networks.devices import has_bfloat16
from cascade_training.networks.muon import Muon
from cascade_training.networks.shipped import Perceptron

HIDDEN = 192, 192, 192
#: By default a player is named if it made this share of the picks.
_NAMED_SHARE = 0.05
#: By default the epochs, within these bounds, see this many picks from nothing and from a model.
_EPOCHS, _PICKS_SEEN, _REFINING_PICKS_SEEN = (2, 20), 2_000_000, 250_000
#: Step sizes from nothing and from a model, and that of the styles relative to them.
_RATE, _REFINING_RATE, _STYLE_RATE = 6e-3, 2e-3, 4
#: The most prior that the named players have together.
_MOST_FOR_NAMED = 0.75
#: A stranger is a fitted style with noise. That of the tastes has at most this spread, in nats.
#: That of the temperature has this mean and spread, and is rounded, since each value costs time.
_STRANGERS, _TASTE_NOISE = 2048, 2.0
_LOG_TEMPERATURE_NOISE, _TEMPERATURES = (0.1, 0.2), np.array([0.75, 1.05, 1.6, 3.0])
_BAR = "Fitting {l_bar}{bar}| {elapsed}<{remaining}{postfix}"
#: The taste that applies to each choice of the "kinds" encoder.
_TASTE_OF_CHOICE = [0, 1, 2, 3, *[4, 4, 4, 5] * 4]


def fit(
    games: Games | PathLike | Sequence[Games | PathLike],
    *,
    init: OpponentModel | PathLike | None = None,
    named: str | Iterable[str] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> OpponentModel:
    """Fit an opponent model to games, by maximum likelihood.

    A twentieth of the games is held out, and the epoch that predicts them best is kept. Games that
    repeat earlier ones count once. If Ctrl-C stops it after an epoch, or saving fails, the
    exception has the best model so far as `result`. With `out`, that is also saved beside the file,
    under a name with `.partial`.

    Args:
        games: `Games` or their file, or a list of them with one deck. Equal names are one player.
        init: A model to refine, such as "rivals-v1". It keeps its named players.
        named: The players to give a head of their own. The default is those that made a twentieth
            of the picks. Every player is also fitted as a style of the strangers' head.
        epochs: Passes over the games. The default is 2 to 20, and more for fewer games.
        seed: Fixes the first weights and the order of the picks.
        out: A file to save the model in. It is checked first.
        overwrite: Whether `out` may replace a file.
        progress: Whether to show a bar on standard error.

    Returns:
        The model.
    """
    check_out(out, overwrite)
    epochs = None if epochs is None else check_int("epochs", epochs, 1, 10_000)
    start = init if init is None or isinstance(init, OpponentModel) else OpponentModel.load(init)
    listed: Sequence[Any] = games if isinstance(games, list | tuple) else [games]
    if not all(isinstance(one, Games | str | os.PathLike) for one in listed):
        raise InputError(f"Give games or the path of their file, not {quoted(games)}.")
    loaded = [one if isinstance(one, Games) else Games.load(one) for one in listed]
    if len({one.rules.deck for one in loaded} | ({start.deck} if start else set())) > 1:
        raise InputError("A model has one deck. Give games, and an init, with the same deck.")
    if len({one.rules.max_hand for one in loaded} | ({start.max_hand} if start else set())) > 1:
        raise InputError("A model has one max_hand. Give games, and an init, with the same.")
    data = Data(loaded, check_int("seed", seed, 0))
    wanted = (_REFINING_PICKS_SEEN if start else _PICKS_SEEN) / data.counts.total()
    passes = epochs or int(np.clip(math.ceil(wanted), *_EPOCHS))
    fitting = _Fitting(data, _heads(data, named, start), start)

    def save(model: OpponentModel, path: PathLike) -> None:
        check_out(path, overwrite)  # again, since a file may have appeared
        model.save(path)

    return work_towards(
        out,
        lambda: fitting.run(passes, progress),
        lambda: (fitting.best, "The best weights so far") if fitting.best else None,
        save,
    )


def _heads(data: Data, named: str | Iterable[str] | None, start: OpponentModel | None) -> list[str]:
    """The named players: those of `start`, and then the new ones."""
    if named is None:
        named = [
            name for name in data.names if data.share(name) >= _NAMED_SHARE and name != STRANGER
        ]
    asked = [named] if isinstance(named, str) else list(named)
    for name in asked:
        if name not in data.counts or name == STRANGER:
            raise InputError(
                f"These games have no player {quoted(name)} to name."
                f"{suggestion(str(name), data.names)} Name some of {quoted(data.names)}."
            )
    names = list(dict.fromkeys([*(start.names if start else ()), *asked]))
    if len(names) > MAX_NAMED:
        raise InputError(
            f"A model names at most {MAX_NAMED} players, not {len(names)}. Name fewer."
        )
    return names


class _Fitting:
    """The network and each player's style, and the best model that they have made."""

    def __init__(self, data: Data, names: list[str], start: OpponentModel | None) -> None:
        self._data, self._names, self._start = data, names, start
        self._hidden = start.hidden if start else HIDDEN
        generator = torch.Generator().manual_seed(derive_seed(data.seed, "fit") >> 65)
        outputs = NUM_KINDS * (len(names) + 1)
        self._network = Perceptron((input_size(), *self._hidden), outputs, generator)
        #: (players, 7) the logarithm of each one's temperature, and its tastes.
        self._styles = nn.Parameter(torch.zeros(len(data.names), 1 + len(TASTES)))
        self._head_of = torch.tensor([names.index(n) if n in names else -1 for n in data.names])
        if start:
            self._copy(start)
        self._before = copy.deepcopy(self._network).requires_grad_(False)
        self.best: OpponentModel | None = None

    def _copy(self, start: OpponentModel) -> None:
        """A new head starts as the strangers'."""
        heads = np.arange(len(self._names) + 1).clip(max=len(start.names))
        rows = (NUM_KINDS * heads[:, None] + np.arange(NUM_KINDS)).ravel()
        weights = {k: v[rows] if k.startswith("head") else v for k, v in start.weights.items()}
        self._network.load_state_dict({name: torch.tensor(one) for name, one in weights.items()})

    def run(self, epochs: int, progress: bool) -> None:
        matrices = [layer.weight for layer in self._network.hidden]
        rate = _REFINING_RATE if self._start else _RATE
        optimizer = Muon(self._network, matrices, rate, decay=0.01)
        optimizer.add_param_group({"params": [self._styles], "lr": _STYLE_RATE * rate})
        for group in optimizer.param_groups:
            group["peak"] = group["lr"]
        least = math.inf
        with tqdm(total=epochs, disable=not progress, bar_format=_BAR) as bar:
            for epoch in range(epochs):
                for share, picks in self._data.taught(epoch):
                    done = (epoch + share) / epochs
                    for group in optimizer.param_groups:
                        group["lr"] = group["peak"] * min(0.1 + 30 * done, 1 - done)
                    optimizer.zero_grad()
                    self._loss(picks).backward()
                    optimizer.step()
                    bar.update(epoch + share - bar.n)
                mean, losses = self._held_out_losses()
                bar.set_postfix_str(f"log-loss {mean:.3f}")
                if not mean >= least:
                    least, self.best = mean, self._model(epoch + 1, losses)

    def _logits(self, network: nn.Module, picks: Picks) -> torch.Tensor:
        """(N, heads, 20) the logit of one card of each choice."""
        with torch.autocast("cpu", torch.bfloat16, has_bfloat16(torch.device("cpu"))):
            return network(picks.features)[0].unflatten(1, (-1, NUM_KINDS))

    def _surprises(self, logits: torch.Tensor, picks: Picks) -> tuple[torch.Tensor, torch.Tensor]:
        """(N,) each pick's log-loss as a stranger, and by its own head, or 0 without one."""
        style, heads = self._styles.index_select(0, picks.player), self._head_of[picks.player]
        styled = logits[:, -1].float() / style[:, :1].exp() + style[:, 1:][:, _TASTE_OF_CHOICE]
        own = logits[torch.arange(len(heads)), heads].float()
        first, second = (
            nn.functional.cross_entropy(one + picks.copies, picks.made, reduction="none")
            for one in (styled, own)
        )
        return first, second * (heads >= 0)

    def _loss(self, picks: Picks) -> torch.Tensor:
        logits = self._logits(self._network, picks)
        loss = sum(part.mean() for part in self._surprises(logits, picks))
        # A weak prior on the tastes, and a term that keeps the mean temperature near 1.
        loss += (self._styles[:, 1:] / 10).square().sum() / self._data.counts.total()
        loss += self._styles.index_select(0, picks.player)[:, 0].mean().square()
        if self._start:  # the heads that these games say nothing of keep their old answers
            kept = [*(h for h, n in enumerate(self._names) if n not in self._data.counts), -1]
            new, old = (
                (one[:, kept].float() + picks.copies[:, None].clamp(min=-1e4)).log_softmax(-1)
                for one in (logits, self._logits(self._before, picks))
            )
            loss -= (old.exp() * new).sum(-1).mean()
        return loss

    @torch.no_grad()
    def _held_out_losses(self) -> tuple[float, dict[str, float]]:
        """The mean log-loss, and that of each named player and of the strangers."""
        sums, counts = np.zeros((2, len(self._names) + 1))
        for picks in self._data.held_out():
            styled, own = self._surprises(self._logits(self._network, picks), picks)
            heads = self._head_of[picks.player]
            np.add.at(sums, heads.numpy(), own.where(heads >= 0, styled).numpy())
            np.add.at(counts, heads.numpy(), 1)
        rows = zip([*self._names, STRANGER], sums.tolist(), counts.tolist(), strict=True)
        return sums.sum() / counts.sum(), {name: total / n for name, total, n in rows if n}

    def _model(self, epochs: int, losses: dict[str, float]) -> OpponentModel:
        data, start = self._data, self._start
        shares = np.array(list(map(data.share, data.names)))
        prior = np.array([data.share(name) for name in self._names])
        strangers = _strangers(
            self._styles.detach().numpy(), shares, derive_rng(data.seed, "strangers")
        )
        sizes = {one.rules.num_players for one in data.games}
        met = {name for one in data.games for name in one.met}
        if start:  # the old and the new have half of the prior each
            prior = (prior + np.pad(start.prior, (0, len(prior) - len(start.prior)))) / 2
            strangers[: len(start.strangers) // 2] = start.strangers[::2][: len(strangers) // 2]
            sizes, met = sizes.union(start.table_sizes), met.union(start.met)
        return OpponentModel(
            {name: one.numpy().copy() for name, one in self._network.state_dict().items()},
            self._hidden,
            tuple(self._names),
            tuple((prior * _MOST_FOR_NAMED / max(prior.sum(), _MOST_FOR_NAMED)).tolist()),
            strangers,
            tuple(sorted(sizes)),
            data.games[0].rules.deck,
            tuple(sorted(met)),
            {"picks": data.counts.total(), "epochs": epochs, "seed": data.seed, "log_loss": losses},
            data.games[0].rules.max_hand,
        )


def _strangers(styles: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Styles near the fitted ones, which are drawn by their `shares` of the picks."""
    near = styles[rng.choice(len(styles), _STRANGERS, p=shares)]
    wanted = near[:, :1] + rng.normal(*_LOG_TEMPERATURE_NOISE, (_STRANGERS, 1))
    temperatures = _TEMPERATURES[abs(wanted - np.log(_TEMPERATURES)).argmin(axis=1), None]
    noise = rng.normal(0, _TASTE_NOISE * rng.random((_STRANGERS, 1)), (_STRANGERS, len(TASTES)))
    return np.hstack([temperatures, (near[:, 1:] + noise).clip(-15, 15)]).astype(np.float32)
