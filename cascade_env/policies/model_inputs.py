"""What an SB3 model saw in training, so that it is played on the same."""

import warnings
from typing import Any

import numpy as np

from cascade_env.engine.view import View
from cascade_env.errors import InputError
from cascade_env.game.cards import NUM_CARDS
from cascade_env.game.layouts import LAYOUTS, SIZES, bounds, observation_sections

_KEYS = ("observation", "action_mask")


class ModelInputs:
    """The `kind` of observation that a model takes, and the `keys` that it gets, in their order."""

    def __init__(self, model: Any) -> None:
        self._model, space = model, model.observation_space
        self.is_dict = hasattr(space, "spaces")
        found = _form(space) if getattr(model.action_space, "n", 0) == NUM_CARDS else None
        if found is None:
            raise InputError(
                "This model's spaces are not Cascade's, so a wrapper or another environment shaped "
                "them. Train it with no wrapper that stacks or adds to observations or changes "
                "actions, or write a policy that repeats the wrapper."
            )
        self.kind, self.keys = found
        self._check_last_observations()

    def _check_last_observations(self) -> None:
        model = self._model
        last, raw = (getattr(model, name, None) for name in ("_last_obs", "_last_original_obs"))
        seen = raw if self.normalizer or last is None else last
        if seen is not None and not _is_real(self._features(seen), self.kind):
            raise InputError(
                "This model learned from observations that VecNormalize or another wrapper had "
                "changed, and would be played on others. Load it into its VecNormalize and give it "
                "to from_sb3, train it on plain observations, or write a policy that repeats the "
                "wrapper."
            )
        # Loading with an env forgets `last`. On policy, only VecNormalize leaves `raw` behind.
        was_wrapped = raw is not None and not hasattr(model, "replay_buffer")
        if last is None and was_wrapped and model.get_vec_normalize_env() is None:
            warnings.warn(
                "This model learned inside a VecNormalize that it now lacks, and gets plain "
                "observations. Load it into that VecNormalize, or without an env to have it "
                "checked.",
                stacklevel=2,
            )

    @property
    def normalizer(self) -> Any:
        """The `VecNormalize` that changes the model's observations, if one does."""
        wrapper = self._model.get_vec_normalize_env()
        return wrapper if wrapper is not None and wrapper.norm_obs else None

    def of(self, view: View) -> Any:
        both = {"observation": view.observe(self.kind), "action_mask": view.action_mask}
        parts = {key: both[key] for key in self.keys}
        seen = parts if self.is_dict else np.hstack(list(parts.values()))
        return self.normalizer.normalize_obs(seen) if self.normalizer else seen

    def _features(self, seen: Any) -> np.ndarray:
        if self.is_dict:
            return seen["observation"]
        first = NUM_CARDS * self.keys.index("observation")
        return seen[:, first : first + SIZES[self.kind]]


def _form(space: Any) -> tuple[str, tuple[str, ...]] | None:
    parts = getattr(space, "spaces", {"observation": space})
    if not isinstance(parts, dict) or "observation" not in parts or parts.keys() - set(_KEYS):
        return None
    for kind, size in SIZES.items():
        if parts["observation"].shape == (size,):
            return kind, tuple(parts)
        if space.shape == (size + NUM_CARDS,):  # flattened, and the bounds tell in which order
            high = dict(zip(_KEYS, (bounds(LAYOUTS[kind])[1], np.ones(NUM_CARDS)), strict=True))
            for keys in _KEYS, _KEYS[::-1]:
                if np.array_equal(space.high, np.hstack([high[key] for key in keys])):
                    return kind, keys
    return None


def _is_real(rows: np.ndarray, kind: str) -> bool:
    """Whether (N, features) could be a seat's observations."""
    (low, high), at = bounds(LAYOUTS[kind]), observation_sections(kind)
    hand, pile, turn, size = (
        rows[:, at[key]].sum(1) for key in ("hand", "pile", "turn", "hand_size")
    )
    in_bounds = (rows == np.clip(np.round(rows), low, high)).all()
    return bool(in_bounds and (pile == turn).all() and (hand + pile == size).all())
