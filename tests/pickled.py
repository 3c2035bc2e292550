"""The environments in fixtures/pickles-v1, which were reset and then played for eight steps."""

import hashlib

import gymnasium

import cascade_env
from cascade_env.integrations import with_opponents

GAME = {"num_players": 3, "rounds": 8, "deck": "2C 3C 4C 5C KC AC 2D 3D 4D 2H 3H 4H 2S 3S 4S"}
RIVALS = {"opponents": ["random", "search:samples=4"], **GAME}


def self_play():
    from cascade_training import SelfPlayVecEnv

    return SelfPlayVecEnv(2, opponents=["random", "heuristic"], mixed_share=1.0, seed=0, **GAME)


def openspiel():
    from cascade_env.envs.openspiel import CascadeGame

    return CascadeGame({"players": 3, "rounds": 8, "deck": "2C 3C KC 2D 2H 2S"}).new_initial_state()


ENVS = {
    "batch": lambda: cascade_env.BatchEnv(2, **GAME),
    "parallel": lambda: cascade_env.parallel_env(render_mode="ansi", **GAME),
    "aec": lambda: cascade_env.env(**GAME),
    "with_opponents": lambda: with_opponents(cascade_env.parallel_env(**GAME), ["random"]),
    "single": lambda: gymnasium.make("cascade_env:Cascade-v0", **RIVALS),
    "vector": lambda: gymnasium.make_vec("cascade_env:Cascade-v0", 2, **RIVALS),
    "self_play": self_play,
    "openspiel": openspiel,
}


def step(name, env):
    """Play the lowest cards, and return what is then seen."""
    if name == "batch":
        return env.step(env.observe()[1].argmax(-1)).observation
    if name in ("parallel", "with_opponents"):
        cards = {agent: env.view(agent).action_mask.argmax() for agent in env.agents}
        return env.step(cards)[0]["player_0"]["observation"]
    if name == "aec":
        env.step(env.last()[0]["action_mask"].argmax())
        return env.last()[0]["observation"]
    if name != "openspiel":
        return env.step(env.action_masks().argmax(-1))[0]["observation"]
    if env.is_chance_node():
        env.apply_action(env.chance_outcomes()[-1][0])
    else:
        env.apply_actions([env.legal_actions(seat)[0] for seat in range(3)])
    return env.view(1).observe()


def play(name, env, steps):
    """A digest of what is seen in the next steps. With none, it resets."""
    if not steps and name != "openspiel":
        env.reset(**({} if name == "self_play" else {"seed": 0}))
    seen = b"".join(step(name, env).tobytes() for _ in range(steps))
    return hashlib.sha256(seen).hexdigest()[:16]
