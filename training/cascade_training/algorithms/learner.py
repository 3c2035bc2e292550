"""One update, from top to bottom. SB3's `learn` calls `collect_rollouts` and then `train`."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import update_learning_rate

from cascade_env._support.seeding import derive_rng, derive_seed
from cascade_env.agents.checkpoint import Checkpoint
from cascade_env.datasets.games import IN_MEMORY
from cascade_env.engine.sampling import sample_rows
from cascade_env.errors import InputError
from cascade_env.policies.modules import is_recurrent
from cascade_env.policies.population import Opponent
from cascade_env.policies.provenance import populations_met
from cascade_training.algorithms.batch import Batch
from cascade_training.algorithms.ranks import Team, settled
from cascade_training.algorithms.sb3_model import SB3Model
from cascade_training.algorithms.terms import DIVERGED, behaviour, load_terms
from cascade_training.algorithms.thinning import thin, weighted
from cascade_training.isolation import isolated
from cascade_training.networks.contract import check_learns, check_parameters
from cascade_training.networks.devices import find_device
from cascade_training.networks.policy import Outputs
from cascade_training.plugins import blaming
from cascade_training.recipe import Code, Recipe
from cascade_training.rollout.buffer import Rollout
from cascade_training.rollout.league import League
from cascade_training.rollout.learner_env import LearnerEnv, make_envs

Arrays = dict[str, np.ndarray]
Tensors = dict[str, torch.Tensor]
_MEND = "Mend it, and start a new run."
_MEND_OR_WIDEN = f"{_MEND} If it cannot compute in bfloat16, give --precision float32."


class Learner(SB3Model):
    """One update is one whole match at every table, and then `n_epochs` of learning from it.

    Its randomness comes from the seed, the rank and the update's number alone. So weights,
    optimiser and league are all the state there is, and a resumed run is the same run.

    Args:
        recipe: The settings. `self.recipe` has the threads and the precision that were taken.
        members: The league's fixed members, by name.
        team: The processes that share the update.
        init: The weights to start from.
        others: Further players that the run meets, for its checkpoints to record.
    """

    def __init__(
        self,
        recipe: Recipe,
        members: Mapping[str, Opponent],
        team: Team | None = None,
        init: Checkpoint | None = None,
        others: Iterable[object] = (),
    ) -> None:
        self.team, device = team or Team(), find_device(recipe.device)
        recipe = settled(recipe, self.team, device)
        self.league = League(recipe, members)
        #: The last update's means of all that was logged.
        self.losses: dict[str, float] = {}
        #: Set it to end `learn` after the current update.
        self.stopping = False
        #: False while steps have been played that the weights have not fully learned from.
        self.is_whole = True
        #: One for each table size and match length.
        self._envs = make_envs(recipe, self.league, self.team.size)
        with isolated(derive_seed(recipe.seed, "objective"), recipe.threads):
            #: The algorithm, and then the added losses.
            self._terms = load_terms(recipe)
            modules = [term.code for term in self._terms if isinstance(term.code, torch.nn.Module)]
            super().__init__(recipe, self._envs, modules, device)
        code = recipe.network, recipe.algorithm, *recipe.loss
        data = list(IN_MEMORY.values()) if any(isinstance(one, Code) for one in code) else []
        own = self.policy.agent, *(term.code for term in self._terms)
        self.met = populations_met(init, *members.values(), *others, *own, *data)
        recurrent = is_recurrent(self.policy.agent)
        if recurrent and recipe.keep < 1:
            raise InputError("A recurrent network learns from whole matches. Leave keep at 1.")
        # Plain PPO on a feed-forward network needs neither whole matches nor the hidden cards.
        self._by_match = bool(recipe.algorithm != "ppo" or recipe.loss or recurrent)
        if init is not None:
            self.policy.start_from(init)
        self.league.add_snapshot(self.checkpoint())
        if self._by_match or self.policy.graph:
            self._rehearse()

    def collect_rollouts(
        self,
        env: object,
        callback: BaseCallback,
        rollout_buffer: object = None,
        n_rollout_steps: int = 0,
        use_masking: bool = True,
    ) -> bool:
        """Play a match at every table. A callback's False is heeded before the next one."""
        if not use_masking:
            raise InputError("The trainer always masks the cards. Leave use_masking out.")
        if any(self.team.gather(self.stopping)):
            self.stopping = False
            return False
        before, buffer = self.num_timesteps, self.rollout_buffer
        seed = derive_seed(self.recipe.seed, "train", self.updates, self.team.rank)
        self._set_progress(min(before / self.recipe.steps, 1.0))
        try:
            callback.on_rollout_start()
            with isolated(derive_seed(seed, "network"), self.recipe.threads, self.device):
                for index, one in enumerate(self._envs):
                    self._play(one, derive_seed(seed, index) if index else seed, buffer, callback)
            discounts = self.team.from_leader(lambda: (buffer.gamma, buffer.gae_lambda))
            buffer.gamma, buffer.gae_lambda = discounts
            buffer.compute_returns_and_advantage()
            callback.on_rollout_end()
        except BaseException:  # nothing was learned, so a second try is the same update
            self.num_timesteps = before
            raise
        self.is_whole = False
        return True

    def _play(
        self, env: LearnerEnv, seed: int, rollout_buffer: Rollout, callback: BaseCallback
    ) -> None:
        """The matches of one table size and length. Callbacks see these locals, as in SB3."""
        vars(self)["env"] = env
        self.policy.set_training_mode(False)
        rng, state = derive_rng(seed, "learner"), None
        obs = env.deal(seed, self.progress)
        for turn in range(env.turns):
            action_masks = env.action_masks()
            with torch.no_grad():
                outputs = self._outputs(torch.from_numpy(obs).to(self.device), state)
                chances = behaviour(self._terms[0], outputs.logits, action_masks, self.progress)
            values, state = outputs.critic_value, outputs.state
            actions = sample_rows(chances, rng.random(env.num_envs))
            log_probs = np.log(chances[np.arange(env.num_envs), actions])
            extras = env.hidden() if self._by_match else {}
            new_obs, rewards, dones, infos = env.play(actions)
            if self._by_match:
                extras["old_logits"] = outputs.logits.cpu().numpy()
                extras["rival_cards"] = env.tables.rivals(env.tables.picks)
            if self.recipe.critic == "picks":
                extras |= self._value_picks(env, action_masks, actions)
                values = torch.from_numpy(np.einsum("nc,nc->n", chances, extras["pick_values"]))
            rollout_buffer.store_extras(env, turn, extras)
            self.num_timesteps += env.num_envs * self.team.size
            callback.update_locals(locals())
            if not callback.on_step():
                self.stopping = True
            rollout_buffer.store(
                env,
                turn,
                observations=obs,
                action_masks=action_masks,
                actions=actions[:, None],
                log_probs=log_probs,
                values=values.cpu().numpy(),
                rewards=rewards,
            )
            obs = new_obs
        self._update_info_buffer(infos, dones)

    def _value_picks(self, env: LearnerEnv, legal: np.ndarray, actions: np.ndarray) -> Arrays:
        """The value of each legal choice of the turn just played, and what the critic learns on."""
        places = np.flatnonzero(legal)
        afterstates, sure = env.afterstates(len(places))
        with torch.no_grad():
            to_come = self.policy.still_to_come(torch.from_numpy(afterstates).to(self.device))
        values = np.zeros(legal.shape, np.float32)
        values.put(places, sure + to_come[: len(sure)].cpu().numpy())
        made = places.searchsorted(np.arange(len(legal)) * legal.shape[1] + actions)
        return {"pick_values": values, "afterstate": afterstates[made], "sure": sure[made]}

    def train(self) -> None:
        """Descend the loss on the last matches, and bring the league up to date."""
        team, policy = self.team, self.policy
        now, normalize, target_kl = self._settings_in_force()
        self._terms[0].code.recipe = now
        update_learning_rate(policy.optimizer, now.learning_rate[0])
        rng = derive_rng(now.seed, "shuffle", self.updates, team.rank)
        parameters, logged = list(policy.parameters()), []
        policy.set_training_mode(True)
        seed = derive_seed(now.seed, "update", self.updates, team.rank)
        with isolated(seed, now.threads, self.device):
            steps = self._minibatches(now.minibatch, normalize)
            for index in np.concatenate([rng.permutation(len(steps)) for _ in range(now.epochs)]):
                policy.optimizer.zero_grad()
                for tensors in steps[index]:
                    batch = self._batch(tensors)
                    loss: Any = sum(term(batch) for term in self._terms)
                    if now.critic == "picks":
                        loss = loss + now.value_weight * self._critic_loss(batch, tensors)
                    with blaming("network", now.network, _MEND):
                        (loss / len(steps[index])).backward()
                    logged.append(batch.logged)
                if target_kl is not None and fmean(team.gather(batch.approx_kl)) > 1.5 * target_kl:
                    break
                team.average_gradients(parameters)
                torch.nn.utils.clip_grad_norm_(parameters, now.max_grad_norm)
                policy.optimizer.step()
            is_finite = all(parameter.isfinite().all() for parameter in parameters)
        policy.set_training_mode(False)
        team.share_buffers(policy)
        if not is_finite:
            raise InputError(DIVERGED)
        self.updates += 1
        self._n_updates += now.epochs
        self.losses = _means(team.gather(_means(logged)))
        for name, value in (self.losses | {"learning_rate": now.learning_rate[0]}).items():
            self.logger.record(f"train/{name}", value)

        self.league.record(np.sum(team.gather([env.results for env in self._envs]), (0, 1)))
        before = self.num_timesteps - self.steps_per_update
        if self.num_timesteps // now.snapshot_every > before // now.snapshot_every:
            self.league.add_snapshot(self.checkpoint())
        self.is_whole = True

    def _minibatches(self, size: int, normalize: bool) -> list[tuple[Tensors, ...]]:
        """For each gradient step, a slice of the matches of each table size and length."""
        matches = [self.rollout_buffer.tensors(env, normalize) for env in self._envs]
        keep, ranks = self.recipe.keep, self.team.size
        if not self._by_match or keep < 1:
            matches = [{k: v.flatten(0, 1)[:, None] for k, v in match.items()} for match in matches]
        if keep < 1:
            rng = derive_rng(self.recipe.seed, "thinning", self.updates, self.team.rank)
            matches = [thin(match, keep, rng) for match in matches]
        parts = round(self.steps_per_update / ranks / max(size // ranks, 1))
        parts = max(min(parts, *(len(match["action"]) for match in matches)), 1)
        return list(zip(*(_slices(match, parts) for match in matches), strict=True))

    def _batch(self, tensors: Tensors) -> Batch:
        """A slice of the rollout, with the network's fresh outputs."""
        given: dict[str, Any] = {
            k: v for k, v in tensors.items() if k not in ("afterstate", "sure")
        }
        outputs = self._outputs(features := given.pop("all_features"))
        if (weight := given.pop("weight", None)) is not None:
            outputs = outputs.map(lambda output: weighted(output, weight))
        given = outputs._asdict() | given
        del given["state"]
        return Batch(
            features=features[..., : self.policy.own_features],
            network=self.policy.agent,
            progress=self.progress,
            opponent_names=self.league.roles,
            **given,
        )

    def _critic_loss(self, batch: Batch, tensors: Tensors) -> torch.Tensor:
        """The error in the value of the picks that were made. Every algorithm descends it."""
        guess = tensors["sure"] + self.policy.still_to_come(tensors["afterstate"])
        errors = (guess - batch.returns).square()
        batch.log("critic_loss", errors)
        return (errors * tensors.get("weight", 1)).mean()

    def _outputs(self, features: torch.Tensor, state: torch.Tensor | None = None) -> Outputs:
        fix = _MEND if self.recipe.precision == "float32" else _MEND_OR_WIDEN
        with blaming("network", self.recipe.network, fix):
            return self.policy.outputs(features, state)

    def _rehearse(self) -> None:
        """Find the gradients on a few games, so that faults show and late layers get made."""
        recipe, policy = self.recipe, self.policy
        with isolated(derive_seed(recipe.seed, "rehearsal"), recipe.threads, self.device):
            for game in recipe.by_game():
                env = LearnerEnv(game, self.league, 2, 0.0)
                buffer = Rollout([env], self.device, self.gamma, self.gae_lambda)
                self._play(env, 0, buffer, self._init_callback(None))
                buffer.compute_returns_and_advantage()
                policy.set_training_mode(True)
                batch = self._batch(buffer.tensors(env))
                for output in batch.logits, batch.logits + batch.value[..., None]:
                    check_learns("network", recipe.network, output, policy)
                for term in self._terms:
                    term.rehearse(batch, policy)
        policy.set_training_mode(False)
        check_parameters(policy, "the recipe's code")
        policy.zero_grad()
        policy.make_optimizer()
        vars(self).update(env=self._envs[0], num_timesteps=0)
        self.ep_info_buffer.clear()

    def update(self) -> None:
        """One turn of `learn`'s loop, without its setting up."""
        if self.collect_rollouts(self.env, self._init_callback(None)):
            self.train()

    def checkpoint(self) -> Checkpoint:
        """A frozen copy of the agent, to `save` or to play."""
        return self.policy.export(self.num_timesteps, self.met)

    @property
    def steps_per_update(self) -> int:
        return self.team.size * self.n_steps * self.n_envs


def _slices(match: Tensors, parts: int) -> list[Tensors]:
    pieces = zip(*(tensor.tensor_split(parts) for tensor in match.values()), strict=True)
    return [dict(zip(match, piece, strict=True)) for piece in pieces]


def _means(rows: list[Any]) -> dict[str, float]:
    """Each name's mean over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: fmean(float(row[name]) for row in rows if name in row) for name in names}
