"""Entries in Gymnasium's and PettingZoo's registries. Nothing here loads the engine."""

import gymnasium
import pettingzoo

ENV_ID = "Cascade-v0"


def register_envs() -> None:
    if ENV_ID not in gymnasium.registry:
        # The environment checks its own input and call order, so `make` returns it unwrapped.
        gymnasium.register(
            ENV_ID,
            entry_point="cascade_env.envs.single:CascadeEnv",
            vector_entry_point="cascade_env.envs.vector:CascadeVectorEnv",
            order_enforce=False,
            disable_env_checker=True,
        )
    if hasattr(pettingzoo, "register") and ENV_ID not in pettingzoo.aec_registry:
        pettingzoo.register("aec", ENV_ID, "cascade_env.envs.aec:env")
        pettingzoo.register("parallel", ENV_ID, "cascade_env.envs.parallel:parallel_env")
