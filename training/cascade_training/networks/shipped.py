"""The networks that a recipe can name: `mlp`, `gru` and `attention`."""

from itertools import pairwise

import torch
from torch import nn

from cascade_env.agents.encoders import Encoding

_USUAL_PLANES = Encoding().planes


class Perceptron(nn.Module):
    """ReLU layers and a linear head, which starts at zero."""

    def __init__(self, sizes: tuple[int, ...], outputs: int, generator: torch.Generator) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(_linear(a, b, generator) for a, b in pairwise(sizes))
        self.head = _linear(sizes[-1], outputs, None)

    def forward(self, signal: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs, and the last hidden layer."""
        for layer in self.hidden:
            signal = layer(signal).relu_()
        return self.head(signal), signal


def _linear(inputs: int, outputs: int, generator: torch.Generator | None) -> nn.Module:
    layer = nn.utils.skip_init(nn.Linear, inputs, outputs)  # leaves the global generator alone
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    if generator is not None:
        nn.init.kaiming_normal_(layer.weight, generator=generator)
    return layer


def _stack(sizes: tuple[int, ...]) -> nn.Sequential:
    layers = (_linear(a, b, torch.default_generator) for a, b in pairwise(sizes))
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))


class Gru(nn.Module):
    """ReLU layers, then a GRU as wide as the last of `hidden`. The head sees both."""

    def __init__(
        self, features: int, choices: int, hidden: tuple[int, ...] = (192, 192, 192)
    ) -> None:
        super().__init__()
        *layers, self.width = hidden
        self.trunk = _stack((features, *(layers or hidden)))
        self.memory = nn.GRU((layers or hidden)[-1], self.width, batch_first=True)
        self.head = _linear(self.memory.input_size + self.width, choices + 1, None)

    def initial_state(self, batch: int) -> torch.Tensor:
        return next(self.parameters()).new_zeros(batch, self.width)

    def forward(self, x: torch.Tensor, state: torch.Tensor) -> tuple[torch.Tensor, ...]:
        logits, value, state = self.unroll(x[:, None], state)
        return logits[:, 0], value[:, 0], state

    def unroll(self, x: torch.Tensor, state: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """`forward` for (B, T, features) at once."""
        seen = self.trunk(x)
        remembered, last = self.memory(seen, state[None])
        outputs = self.head(torch.cat([seen, remembered], dim=-1))
        return outputs[..., :-1], outputs[..., -1], last[0]


class Attention(nn.Module):
    """One token per choice, holding where its cards are. The tokens attend to each other.

    ReLU layers over all features give every token its context, and give the value. A choice's
    logit is theirs plus its token's. The features begin with `planes` of one for each choice.
    """

    def __init__(
        self,
        features: int,
        choices: int,
        hidden: tuple[int, ...] = (192, 192, 192),
        width: int = 32,
        heads: int = 2,
        planes: int = _USUAL_PLANES,
    ) -> None:
        super().__init__()
        self.choices, self.planes, self.heads = choices, planes, heads
        self.trunk = _stack((features, *(hidden[:-1] or hidden)))
        inner = (hidden[:-1] or hidden)[-1]
        self.embed, self.context = nn.Linear(self.planes, width), nn.Linear(inner, width)
        self.kinds = nn.Parameter(0.3 * torch.randn(choices, width))
        self.queries_keys_values = nn.Linear(width, 3 * width)
        self.mix = _stack((width, width))
        self.gather = _stack((inner + width, hidden[-1]))
        self.score, self.head = _linear(width, 1, None), _linear(hidden[-1], choices + 1, None)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        whole = self.trunk(x)
        planes = x[:, : self.planes * self.choices].unflatten(1, (self.planes, self.choices))
        tokens = (
            self.embed(planes.transpose(1, 2)) + self.kinds + self.context(whole)[:, None]
        ).relu()
        parts = self.queries_keys_values(tokens).unflatten(2, (3, self.heads, -1))
        query, key, value = parts.permute(2, 0, 3, 1, 4)
        weights = (query @ key.transpose(2, 3) * query.shape[-1] ** -0.5).softmax(-1)
        tokens = self.mix(tokens + (weights @ value).transpose(1, 2).flatten(2))
        outputs = self.head(self.gather(torch.cat([whole, tokens.mean(1)], dim=1)))
        return outputs[:, :-1] + self.score(tokens)[..., 0], outputs[:, -1]
