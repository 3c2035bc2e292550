"""Lower bounds on a policy's exploitability: what an attack won against copies of it."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from cascade_env import __version__
from cascade_env.arena.blocks import Budget
from cascade_env.arena.entrants import Identity
from cascade_env.arena.intervals import Estimate
from cascade_env.arena.options import game_flags
from cascade_env.arena.report.sheets import Column, Row, Sheet
from cascade_env.arena.results.standings import WIN_SHARE
from cascade_env.arena.results.views import PAR, Part, Tabular, game_sentences
from cascade_env.engine.policy import Replies
from cascade_env.game.cards import deck_names
from cascade_env.game.rules import STANDARD, Rules

FORMAT, FORMAT_VERSION = "cascade-search-bound", 1


class Bound(Tabular):
    """What the bounds share. A best response wins at least the `win_share`."""

    rules: Rules
    win_share: Estimate

    def _sheet(self, shares: Iterable[Row]) -> Sheet:
        scale = self.rules.num_players
        columns = Column(None, "x par", scale=scale), WIN_SHARE._replace(figure=None)
        return Sheet("", shares, "{entrant}", *columns)

    def _answer(self) -> Iterator[Part]:
        label = f"Lower bound at {self.rules.num_players} players"
        yield self._sheet([Row("win_share", self.win_share, label)])
        yield "A best response wins at least this. A policy that cannot be exploited concedes par."
        yield PAR

    def _tables(self) -> Iterator[Sheet]:
        yield self._sheet(self._rows())

    def _summary(self) -> Iterator[Part]:
        players = self.rules.num_players
        yield (
            f"Lower bound on exploitability at {players} players: "
            f"{self.win_share.mean - 1 / players:+.1%} of the win over par ({1 / players:.1%})."
        )

    def _conditions(self) -> Iterator[str]:
        yield from super()._conditions()
        yield from game_sentences(
            self.rules.rounds, deck_names(self.rules.deck_set), self.rules.variant
        )
        yield "Every deal is played in every seat. Brackets hold 95% intervals over deals."


@dataclass(frozen=True, repr=False)
class SearchBound(Bound):
    """What a search won against copies of a policy. A best response wins at least this."""

    policy: Identity
    rules: Rules
    seed: int
    #: Deals played, each once per seat, and how many were asked for.
    deals: int
    planned_deals: int
    #: The search's budget.
    worlds: int
    options: int
    depth: int
    #: Par plus the summed advantages of the search's picks, which is unbiased. Where the search
    #: knew only an imitation of the policy, it is the counted share.
    win_share: Estimate
    #: The games' own results. They estimate the same share, and are a check on it.
    counted: Estimate
    #: The games of the policy to which the imitation was fitted, or 0 without one.
    watched: int = 0
    #: If the policy asks a language model: how often its replies were invalid, under its name.
    replies: dict[str, Replies] = field(default_factory=dict)

    @property
    def interrupted(self) -> bool:
        """Whether the run was stopped before its last deal."""
        return self.deals < self.planned_deals

    def to_dict(self) -> dict[str, Any]:
        """The bound for `json.dump`, which `load` reads back.

        Returns:
            What `cascade exploit --json` prints.
        """
        rules, policy = self.rules, self.policy
        return {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "cascade_env": __version__,
            "policy": policy.spec,
            "name": policy.name,
            "mode": policy.mode,
            "method": "imitation" if self.watched else "search",
            "watched": self.watched,
            "players": rules.num_players,
            "rounds": rules.rounds,
            "deck": deck_names(rules.deck_set) or "",
            **rules.variant,
            "seed": self.seed,
            "par": 1 / rules.num_players,
            "sha256": policy.sha256,
            "budget": {key: getattr(self, key) for key in Budget._fields},
            "deals": self.deals,
            "planned_deals": self.planned_deals,
            "interrupted": self.interrupted,
            "lower_bound": share_fields(self.win_share),
            "counted": share_fields(self.counted),
        } | ({"replies": {k: vars(v) for k, v in self.replies.items()}} if self.replies else {})

    def _title(self) -> str:
        found = self.win_share.mean * self.rules.num_players
        return f"A search wins {found:.2f} x par against copies of {self.policy.name}"

    def _rows(self) -> Iterator[Row]:
        players = self.rules.num_players
        row = Row(
            "win_share", self.win_share, "search", None, self.policy.name, players, deals=self.deals
        )
        yield row
        yield row._replace(figure="times_par", estimate=self.win_share.times(players))
        yield row._replace(figure="counted", estimate=self.counted)

    def _tables(self) -> Iterator[Sheet]:
        labels = {"counted": "Counted wins"}
        labels |= {} if self.watched else {"win_share": "Estimated win share"}
        rows = (row for row in self._rows() if row.figure in labels)
        yield self._sheet(row._replace(entrant=labels[row.figure]) for row in rows)

    def _conditions(self) -> Iterator[str]:
        if self.interrupted:
            yield f"Stopped early, after {self.deals:,} of {self.planned_deals:,} deals."
        if self.watched:
            yield f"The search knows the policy only from watching {self.watched:,} games."
        yield from super()._conditions()

    def _sources(self) -> Iterator[str]:
        yield (
            f"Up to {self.worlds:,} worlds for {self.options} card classes, depth {self.depth}; "
            f"{self.deals:,} deals."
        )

    def _repeat(self) -> Iterator[str]:
        words: list[object] = ["cascade", "exploit", self.policy.spec]
        words += ["--players", self.rules.num_players, *game_flags(self.rules)]
        words += ["--watch", self.watched] * bool(self.watched)
        words += ["--deals", self.planned_deals]
        for key in (*Budget._fields, "seed"):
            words += [f"--{key}", getattr(self, key)]
        command = self.policy.spec and shlex.join(map(str, words))
        yield f"Repeat with: {command}" if command else f"Seed: {self.seed}"


def share_fields(share: Estimate) -> dict[str, float]:
    """A win share as the JSON of every bound has it."""
    return {"win_share": share.mean, "low": share.low, "high": share.high}


def fields_from(data: Mapping[str, Any]) -> dict[str, Any]:
    """A `SearchBound`'s fields, from its JSON. Older files lack the name and planned deals."""
    name = data.get("name", data["policy"])
    variant = {key: data[key] for key in STANDARD if key in data}
    return {
        "planned_deals": data["deals"] + data["interrupted"],
        **data,
        **data["budget"],
        "policy": Identity(name, data["policy"], data.get("mode"), data["sha256"]),
        "rules": Rules(data["players"], data["rounds"], data["deck"] or None, **variant),
        "win_share": {"mean": data["lower_bound"]["win_share"], **data["lower_bound"]},
        "counted": {"mean": data["counted"]["win_share"], **data["counted"]},
    }
