"""A policy that keeps state plays one seat, and is refused where it would mix up several."""

import functools
import multiprocessing
import queue
import random
import sqlite3
import sys
import threading
from dataclasses import dataclass, field

import gymnasium
import numpy as np
import pytest

import cascade_env
from cascade_env import BatchEnv, Population, Rules, arena, from_function, load_policy
from cascade_env.engine import statefulness
from cascade_env.engine.trials import trial_views
from cascade_env.errors import PolicyError
from cascade_env.game.cards import cards_in
from cascade_env.integrations import with_opponents
from cascade_env.search import Guided

LAST = CALLS = 0


def near(view, cards):
    """The card in hand that is nearest to each of `cards`."""
    distance = abs(np.arange(52) - np.reshape(cards, (-1, 1)))
    return np.where(view.action_mask, distance, 99).argmin(axis=1)


def from_the_view(view, rng):
    return near(view, view.picks[:, -1] if view.turn else 26)


class InAttribute:
    def __call__(self, view, rng):
        self.last = near(view, self.last if view.turn else 26)
        return self.last


class InClass(InAttribute):
    picks = []  # noqa: RUF012

    def __call__(self, view, rng):
        self.picks.append(near(view, self.picks[-1] if view.turn else 26))
        return self.picks[-1]


def in_global(view, rng):
    global LAST
    LAST = near(view, LAST if view.turn else 26)
    return LAST


def in_closure():
    last = 26

    def policy(view, rng):
        nonlocal last
        last = near(view, last if view.turn else 26)
        return last

    return policy


@dataclass
class TurnsAgo:
    hands: dict = field(default_factory=dict)
    lock: object = field(default_factory=threading.Lock)

    def __call__(self, view, rng):
        self.hands[view.turn] = view.hand
        return near(view, self.hands[max(view.turn - 4, 0)] % 52)


class FromLastRound:
    def __call__(self, view, rng):
        if view.round and not view.turn:
            self.aim = view.past_picks[:, -1, 0]
        return near(view, self.aim if view.round else 26)


class WithChance(InAttribute):
    def __call__(self, view, rng):
        return near(view, super().__call__(view, rng) + random.randrange(3))


class CountsTurns:
    def __call__(self, view, rng):
        self.turn = self.turn + 1 if view.turn else 0
        return near(view, 4 * self.turn)


class WithLog(InAttribute):
    def __init__(self):
        self.log = sys.__stderr__


class WithTools(InAttribute):
    """It holds things that no pickle takes."""

    def __init__(self):
        self.database, self.numbers = sqlite3.connect(":memory:"), (n for n in range(9))
        self.local, self.cached = threading.local(), functools.cache(lambda: 0)

    def __call__(self, view, rng):
        return super().__call__(view, rng) + self.cached()

    def __del__(self):
        self.database.close()


def play(env):
    env.reset(seed=0)
    while not env.step(env.unwrapped.action_masks().argmax())[2]:
        pass
    return env.unwrapped.record()


def single(opponents, **options):
    return play(gymnasium.make("cascade_env:Cascade-v0", opponents=opponents, **options))


def at_pettingzoo(policy):
    env = with_opponents(cascade_env.parallel_env(), [policy] * 2)
    seen, _ = env.reset(seed=0)
    while env.agents:
        seen = env.step({agent: one["action_mask"].argmax() for agent, one in seen.items()})[0]


def in_vector(policy, opponents=None):
    env = gymnasium.make_vec("cascade_env:Cascade-v0", 4, opponents=opponents or policy)
    env.reset(seed=0)
    for _ in range(13):
        env.step(env.action_masks().argmax(axis=1))


def in_two_envs(policy):
    opponents = [policy, "greedy", "greedy"]
    envs = [gymnasium.make("cascade_env:Cascade-v0", opponents=opponents) for _ in range(2)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    for env in envs * 13:
        env.step(env.unwrapped.action_masks().argmax())


def in_trainer(policy):
    pytest.importorskip("sb3_contrib")
    from cascade_training import SelfPlayVecEnv

    env = SelfPlayVecEnv(1, 4, opponents=[policy], mixed_share=1.0, learners=1)
    env.reset()
    for _ in range(13):
        env.step(env.action_masks().argmax(axis=1))


def in_openspiel(policy):
    pyspiel = pytest.importorskip("pyspiel")
    from cascade_env.envs.openspiel import CascadeBot

    game = pyspiel.load_game("cascade")
    bots = [CascadeBot(game, seat, policy, seed=0) for seat in range(4)]
    state = game.new_initial_state()
    while not state.is_terminal():
        if state.is_chance_node():
            state.apply_action(state.chance_outcomes()[0][0])
        else:
            state.apply_actions([bot.step(state) for bot in bots])


PLACES = [
    single,
    at_pettingzoo,
    in_vector,
    in_two_envs,
    in_trainer,
    in_openspiel,
    lambda policy: arena.play_table(["greedy", *[policy] * 3], deals=4, workers=1),
    lambda policy: cascade_env.collect([policy] * 4, 4, workers=1),
    lambda policy: single(Population({policy: 100, "greedy": 1})),
    lambda policy: in_vector(None, [from_function(lambda v, r: policy(v, r)[0]), *["random"] * 2]),
]


@pytest.mark.parametrize("place", PLACES)
def test_every_interface_refuses_to_mix_up_its_seats(place):
    with pytest.raises(PolicyError, match="keeps state"):
        place(InAttribute())


@pytest.mark.parametrize(
    "make",
    [
        InClass,
        lambda: in_global,
        in_closure,
        TurnsAgo,
        FromLastRound,
        WithChance,
        CountsTurns,
        WithLog,
        WithTools,
    ],
)
def test_state_is_found_wherever_it_is_kept(make):
    with pytest.raises(PolicyError, match="keeps state"):
        single(make(), rounds=2)


def test_state_is_found_in_a_policy_that_is_too_large_to_look_at_twice(monkeypatch):
    monkeypatch.setattr(statefulness, "_BYTES", 1 << 20)
    policy = InAttribute()
    policy.weights = np.ones(3 << 18, np.int8)
    with pytest.raises(PolicyError, match="keeps state"):
        single(policy)


def test_state_is_found_beside_an_onnx_session():
    onnx = pytest.importorskip("onnx")
    from cascade_env.agents.graph import load_runtime

    text = '<ir_version: 8, opset_import: ["": 17]> g (int64[N] x) => (int64[N] y) {y = Abs(x)}'
    model = onnx.parser.parse_model(text).SerializeToString()

    class WithSession(InAttribute):
        session = load_runtime().InferenceSession(model, providers=["CPUExecutionProvider"])

        def __call__(self, view, rng):
            return self.session.run(None, {"x": super().__call__(view, rng)})[0]

    with pytest.raises(PolicyError, match="keeps state"):
        single(WithSession())


class Client:
    """It counts its calls, and has a thread answer them."""

    def __init__(self, send, receive):
        self.send, self.receive, self.calls = send, receive, 0

    def __call__(self, view, rng):
        self.calls += 1
        self.send(view)
        return self.receive()


@pytest.mark.parametrize("is_pipe", [False, True])
def test_a_trial_neither_waits_for_a_policys_server_nor_talks_to_it(is_pipe):
    asks, answers, (ours, theirs) = queue.Queue(), queue.Queue(), multiprocessing.Pipe()
    policy = Client(ours.send, ours.recv) if is_pipe else Client(asks.put, answers.get)
    hear, say = (theirs.recv, theirs.send) if is_pipe else (asks.get, answers.put)
    heard, played = [], []

    def serve():
        while (view := hear()) is not None:
            heard.append(view.turn)
            say(from_the_view(view, None))

    threading.Thread(target=serve, daemon=True).start()
    (game := threading.Thread(target=lambda: played.append(single(policy)), daemon=True)).start()
    game.join(60)
    policy.send(None)
    assert [record.picks for record in played] == [single(from_the_view).picks]
    assert len(heard) == policy.calls == 39


def test_a_copy_does_not_clean_up_after_the_original(tmp_path):
    class Tidy(Drifting):
        def __del__(self):
            self.file.unlink(missing_ok=True)

    policy = Tidy()
    policy.file = tmp_path / "weights"
    policy.file.touch()
    assert single(policy).done and policy.file.exists()


@pytest.mark.parametrize("package", ["", "parts."])
def test_state_in_another_module_of_the_user_is_found_and_left_alone(tmp_path, package):
    (folder := tmp_path / package.rstrip(".")).mkdir(exist_ok=True)
    (folder / "brain.py").write_text(
        "picks, calls = [], []\n"
        "def near(view, cards):\n"
        "    distance = abs(cards - [range(52)])\n"
        "    return (distance + 99 * (1 - view.action_mask)).argmin(axis=1)[:, None]\n"
    )
    (tmp_path / "bot.py").write_text(
        f"import numpy, {package}brain\n"
        f"def last(view): return {package}brain.picks[-1] if view.turn else numpy.array(26)\n"
        "def mixing(view, rng):\n"
        f"    {package}brain.picks.append({package}brain.near(view, last(view)))\n"
        f"    return {package}brain.picks[-1][:, 0]\n"
        "def counting(view, rng):\n"
        f"    {package}brain.calls.append(view.turn)\n"
        "    return view.action_mask.argmax(axis=1)\n"
        f"counting.calls = {package}brain.calls\n"
    )
    with pytest.raises(PolicyError, match="keeps state"):
        single(load_policy(f"{tmp_path}/bot.py:mixing"))
    counting = load_policy(f"{tmp_path}/bot.py:counting")
    assert single(counting).done
    assert counting.calls == sorted(counting.calls)


class Guessing(InAttribute):
    def probabilities(self, view):
        return np.eye(52)[self(view, None)]


def test_styles_and_searches_refuse_it_too():
    with pytest.raises(PolicyError, match="keeps state"):
        single(Population.generate([Guessing()], 3))

    class Sturdy(Guessing):
        def __call__(self, view, rng):
            self.last = np.resize(getattr(self, "last", 26), len(view))
            return super().__call__(view, rng)

    for guide, rivals in (Sturdy(), "greedy"), ("ppo-v1", Sturdy()):
        with pytest.raises(PolicyError, match="keeps state"):
            single([Guided(guide, rivals, worlds=4), "greedy", "greedy"])


def test_an_object_for_each_seat_plays_as_meant_match_after_match():
    own = [InAttribute(), InAttribute(), in_closure()]
    for _ in range(2):
        assert single(own, rounds=2).picks == single(from_the_view, rounds=2).picks


class Harmless:
    """It counts, caches, draws from generators of every kind, and follows a model that changes."""

    def __init__(self):
        self.calls, self.cache, self.model = 0, {}, np.zeros(1, int)
        self.rng = np.random.default_rng(0)

    def __call__(self, view, rng):
        global CALLS
        CALLS, self.calls = CALLS + 1, self.calls + 1
        aims = [self.cache.setdefault(hand, hand % 40) for hand in view.hand.tolist()]
        noise = self.rng.integers(4) + rng.integers(4) + random.randrange(4)
        return near(view, aims + self.model + noise)


@pytest.mark.parametrize("place", PLACES)
def test_counters_caches_and_generators_are_no_memory(place):
    policy, before = Harmless(), CALLS
    place(policy)
    assert CALLS - before == policy.calls and policy.calls % 13 == 0 < policy.calls


class Drifting:
    """Its picks follow the number of all its calls, as under a schedule or a split key."""

    calls = 0

    def __call__(self, view, rng):
        self.calls += 1
        return near(view, np.random.default_rng(self.calls).integers(52))


def test_a_schedule_and_torchs_generators_are_no_memory_and_are_left_as_they_were():
    torch = pytest.importorskip("torch")

    class Sampling:
        def __init__(self, generator):
            self.calls, self.generator = 0, generator

        def __call__(self, view, rng):
            self.calls += 1
            return near(view, torch.randint(52, (1,), generator=self.generator).numpy())

    assert single(Drifting()).done
    own = single(Sampling(torch.Generator().manual_seed(1)))
    torch.manual_seed(1)
    assert single(Sampling(None)).picks == own.picks


def test_a_live_model_and_outside_chance_are_no_memory_and_global_generators_are_put_back():
    policy, env = Harmless(), gymnasium.make("cascade_env:Cascade-v0").unwrapped
    env.opponents = policy
    env.reset(seed=0)
    random.seed(1)
    for _ in range(13):
        policy.model += 1
        env.step(env.action_masks().argmax())
    wanted = random.Random(1)
    assert [wanted.randrange(4) for _ in range(policy.calls)] and policy.calls == 39
    assert random.getstate() == wanted.getstate()
    asked = []

    def unrepeatable(view, rng):
        asked.append(view.turn)
        return load_policy("random")(view, np.random.default_rng())

    single(unrepeatable)
    assert asked == sorted([*range(13)] * 3)


@pytest.mark.parametrize("rules", [Rules(3, 5, face_up=True), Rules(5), Rules(2, 2, "small")])
def test_trial_views_are_the_engines(rules):
    views = trial_views(rules, 3, seed=1)
    assert len(views) == min(rules.rounds, 2) * rules.hand_size
    worlds = cascade_env.sample_worlds(views[-1], 1, np.random.default_rng(0))
    assert BatchEnv.from_position(worlds.position).view(0) == views[-1]
    assert all(len(cards_in(view.hand[0])) == rules.hand_size - view.turn for view in views)
