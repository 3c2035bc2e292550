"""The spec of a guided search."""

import functools
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cascade_env.agents.opponent_model import names_a_model
from cascade_env.agents.shipped import AGENTS, DEFAULT_MODEL, MEMBERS, MODELS, SEARCHES, model_path
from cascade_env.bots import BOTS
from cascade_env.errors import InputError, quoted, suggestion
from cascade_env.policies.spec import Spec, after_word, counts
from cascade_env.policies.syntax import SEARCH_BUDGET, SEARCH_FLAGS, SEARCH_KEYS, split_budget
from cascade_env.search.guided import Guided


@dataclass(frozen=True)
class GuidedSpec(Spec):
    """`guided:ppo-v1`, `guided:worlds=512:rivals=train-v1:ppo-v1`, `adaptive-v1`."""

    kind = "guided"
    source: Spec

    @classmethod
    def read(cls, text: str) -> Spec | None:
        name, colon, _ = text.lower().partition(":")
        if name in SEARCHES and colon:
            raise InputError(
                f"{name} takes no options, since it never changes. Change {SEARCHES[name]} instead."
            )
        if name in MODELS:
            raise InputError(
                f"{name} is an opponent model. Play it as guided:rivals={name}:ppo-v1."
            )
        if (rest := after_word("guided", SEARCHES.get(name, text))) is None:
            return None
        options, guide = split_budget(rest)
        if unknown := re.match(r"\s*(\w+)\s*=\s*(\d+|true|false)\s*[:,]", guide, re.IGNORECASE):
            raise InputError(
                f"guided: has no option {quoted(unknown[1])}.{suggestion(unknown[1], SEARCH_KEYS)} "
                f"Use {', '.join(SEARCH_KEYS)}."
            )
        is_ours = guide.partition(":")[0].lower() in (*BOTS, *AGENTS, *MEMBERS)
        is_late = is_ours and re.search(f":({'|'.join(SEARCH_KEYS)})=", guide)
        if is_late or guide.strip().lower().startswith("guided:") or not guide.strip():
            raise InputError(
                f"After guided: comes one policy with probabilities, not {quoted(guide)}. Write it "
                "as in guided:ppo-v1, or with a budget as in guided:worlds=512:ppo-v1."
            )
        return cls(Spec.parse(guide), options=options)

    @property
    def _model(self) -> str | None:
        """The opponent model, unless the rivals are named."""
        named = str(self.options.get("rivals", DEFAULT_MODEL))
        return named if names_a_model(named) else None

    @functools.cached_property
    def children(self) -> tuple[Spec, ...]:
        """The guide, and the rivals if they are named."""
        return self.source, *(() if self._model else [Spec.parse(str(self.options["rivals"]))])

    def load(self) -> Guided:
        budget = {key: value for key, value in self.options.items() if key in SEARCH_BUDGET}
        checked: dict[str, Any] = counts("guided", budget, SEARCH_BUDGET)
        checked |= {key: value for key, value in self.options.items() if key in SEARCH_FLAGS}
        rivals = (self._model or self.children[1]) if "rivals" in self.options else None
        return Guided(self.source, rivals, **checked)

    def _files(self, table_sizes: Collection[int]) -> dict[str, Path]:
        return {self._model: model_path(self._model)} if self._model else {}

    @property
    def _is_fixed(self) -> bool:
        return not self._model or self._model.lower() in MODELS  # a fit may replace a file
