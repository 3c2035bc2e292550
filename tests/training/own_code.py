"""A researcher's file, as the tests of the trainer's seams load it."""

import torch
from torch import nn

from cascade_training import Algorithm


class Noisy(nn.Module):
    """Dropout, running statistics and an initialisation of its own."""

    def __init__(self, features, choices, width=16):
        super().__init__()
        layers = nn.Linear(features, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.3)
        self.body, self.head = nn.Sequential(*layers), nn.Linear(width, choices + 1)
        self.register_buffer("offsets", torch.randn(choices + 1))

    def forward(self, x):
        outputs = self.head(self.body(x)) + self.offsets
        return outputs[:, 1:], outputs[:, 0]


class Remembering(nn.Module):
    def __init__(self, features, choices):
        super().__init__()
        self.cell, self.head = nn.GRUCell(features, 8), nn.Linear(8, choices + 1)
        self.first = nn.Parameter(torch.randn(1, 8))

    def initial_state(self, batch):
        return self.first.expand(batch, -1)

    def forward(self, x, state):
        state = 0.9 * state + 0.1 * self.cell(x, state)
        outputs = self.head(state)
        return outputs[:, 1:], outputs[:, 0], state


class WideValue(Noisy):
    def forward(self, x):
        logits, value = super().forward(x)
        return logits, value[:, None]


class Branching(Noisy):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


class NoArguments(nn.Module):
    def __init__(self):
        super().__init__()


class Reinforce(Algorithm):
    def __init__(self, recipe):
        super().__init__(recipe)
        self.register_buffer("baseline", torch.zeros(()))

    def loss(self, batch):
        self.baseline.lerp_(batch.returns.mean(), 0.1)
        batch.log("baseline", self.baseline)
        return -(batch.chosen(batch.log_probs) * (batch.returns - self.baseline)).mean()


def per_sample(batch):
    return batch.value


def failing(batch):
    return batch.nonesuch


class Unmasked(Reinforce):
    def behaviour(self, logits, legal, progress):
        return logits.softmax(-1)


class Constant(Algorithm):
    def loss(self, batch):
        return torch.zeros(())


class Backwards(Remembering):
    def unroll(self, x, state):
        outputs = [self(turn, state) for turn in x.flip(1).unbind(1)]
        return *(torch.stack([one[i] for one in outputs], 1) for i in (0, 1)), state


class Idle(Noisy):
    def __init__(self, features, choices):
        super().__init__(features, choices)
        self.unused = nn.LazyLinear(3)


def undefined(batch):
    chances = batch.log_probs.exp()
    return (chances * chances.log()).sum()


def overwriting(batch):
    batch.log("worst", 1.0)


def counting(batch):
    return (batch.masked_logits.argmax(-1) == 0).float().mean()


def cut_off(batch):
    return batch.value.mean().detach().requires_grad_()


class ListedGuess(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [nn.Linear(20, 1)]

    def forward(self, batch):
        return self.layers[0](batch.logits).mean()


class Listed(nn.Module):
    def __init__(self, features, choices):
        super().__init__()
        self.layers, self.head = {"first": nn.Linear(features, 8)}, nn.Linear(8, choices + 1)

    def forward(self, x):
        outputs = self.head(self.layers["first"](x))
        return outputs[:, 1:], outputs[:, 0]


class ReadsTheBatchAsTime(nn.Module):
    """Its head starts at zero, so its first outputs do not show the fault."""

    def __init__(self, features, choices):
        super().__init__()
        self.memory, self.head = nn.GRU(features, 8), nn.Linear(8, choices + 1)
        nn.init.zeros_(self.head.weight)

    def forward(self, x):
        outputs = self.head(self.memory(x[:, None])[0][:, 0])
        return outputs[:, 1:], outputs[:, 0]


class MonteCarlo(Reinforce):
    gae_lambda = 1.0


class Softmaxed(Noisy):
    def forward(self, x):
        logits, value = super().forward(x)
        return logits.softmax(-1), value
