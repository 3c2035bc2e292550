"""One way to play a scripted `reference.Match` through every interface."""

from typing import NamedTuple

import gymnasium
import numpy as np

import cascade_env


class Seen(NamedTuple):
    """What one seat is handed after a reset or a turn. The arrays are the very ones returned."""

    observation: np.ndarray
    action_mask: np.ndarray
    reward: float
    done: bool
    info: dict

    def frozen(self):
        """A deep copy that compares with `==`."""
        info = {key: np.asarray(value).tolist() for key, value in self.info.items()}
        return self.observation.tobytes(), self.action_mask.tobytes(), self.reward, self.done, info


def frozen(seats):
    return [seen.frozen() for seen in seats]


class Scripted:
    """An opponent that makes one seat's picks of a match."""

    def __init__(self, match, seat):
        self.cards = [cards[seat] for cards in match.turns]

    def __call__(self, view, rng):
        return np.full(len(view), self.cards[view.round * view.rules.hand_size + view.turn])


def lowest_card(view, rng):
    return view.action_mask.argmax(axis=1)


class Driver:
    """`reset` and `step` return one `Seen` for each seat that the caller plays."""

    def __init__(self, match, **options):
        self.match, self.turns, self.at = match, match.turns, 0
        self.env = self.make(**match.options, **options)

    def reset(self):
        self.at = 0
        return self.start({"deals": self.match.deals})

    def step(self, first=None):
        """Play the next turn, with `first` in place of seat 0's card if given."""
        cards = self.turns[min(self.at, len(self.turns) - 1)]
        seats = self.play(cards if first is None else [first, *cards[1:]])
        self.at += 1
        return seats

    def finish(self):
        return [self.step() for _ in self.turns[self.at :]]

    def run(self):
        return [self.reset(), *self.finish()]

    def state(self):
        return np.atleast_2d(self.env.state())[0]

    def view(self):
        return self.env.view("player_0")

    def render(self):
        return self.env.render()


class Batch(Driver):
    def make(self, **options):
        return cascade_env.BatchEnv(num_games=1, **options)

    def start(self, options):
        return self.seats(self.env.reset(seed=0, options=options))

    def play(self, cards):
        return self.seats(self.env.step([cards]))

    def view(self):
        return self.env.view(0)

    def seats(self, step):
        rows = zip(*(array[0] for array in step[:4]), strict=True)
        return [Seen(row, mask, pay, step.done, {"score": n}) for row, mask, pay, n in rows]


class Parallel(Driver):
    def make(self, **options):
        return cascade_env.parallel_env(**options)

    def start(self, options):
        observations, infos = self.env.reset(seed=0, options=options)
        return [Seen(**observations[a], reward=0.0, done=False, info=infos[a]) for a in infos]

    def play(self, cards):
        actions = dict(zip(self.env.possible_agents, cards, strict=True))
        observations, rewards, ends, cuts, infos = self.env.step(actions)
        assert not any(cuts.values())
        return [
            Seen(**observations[a], reward=rewards[a], done=ends[a], info=infos[a]) for a in infos
        ]


class AEC(Driver):
    def make(self, **options):
        return cascade_env.env(**options)

    def start(self, options):
        self.env.reset(seed=0, options=options)
        return self.seats()

    def play(self, cards):
        for card in cards:
            self.env.step(card)
        return self.seats()

    def seats(self):
        env = self.env
        return [
            Seen(
                **env.observe(a), reward=env.rewards[a], done=env.terminations[a], info=env.infos[a]
            )
            for a in env.agents
        ]


class Single(Driver):
    def make(self, **options):
        return gymnasium.make("cascade_env:Cascade-v0", opponents=self.opponents(), **options)

    def opponents(self):
        return [Scripted(self.match, seat) for seat in range(1, self.match.players)]

    def start(self, options):
        observation, info = self.env.reset(seed=0, options=options)
        return [Seen(**observation, reward=0.0, done=False, info=info)]

    def play(self, cards):
        observation, reward, done, cut, info = self.env.step(cards[0])
        assert cut is False
        return [Seen(**observation, reward=reward, done=done, info=info)]

    def view(self):
        return self.env.view()


class Vector(Single):
    def make(self, **options):
        options |= {"opponents": self.opponents(), "autoreset_mode": "disabled"}
        return gymnasium.make_vec("cascade_env:Cascade-v0", num_envs=2, **options)

    def start(self, options):
        observations, infos = self.env.reset(seed=0, options=options)
        return [Seen(**row(observations, 1), reward=0.0, done=False, info=row(infos, 1))]

    def play(self, cards):
        observations, rewards, ends, cuts, infos = self.env.step([cards[0]] * 2)
        assert not cuts.any()
        return [Seen(**row(observations, 1), reward=rewards[1], done=ends[1], info=row(infos, 1))]

    def view(self):
        return self.env.view()[1]

    def render(self):
        return self.env.render()[1]


def row(arrays, index):
    """One table's part of a vector environment's observations or infos."""
    return {key: array[index] for key, array in arrays.items() if not key.startswith("_")}


ADAPTERS = [Parallel, AEC, Single, Vector]
DRIVERS = [Batch, *ADAPTERS]
