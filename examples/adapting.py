"""Two networks that adapt to their opponents. `cascade study examples/adapting.toml` trains them.

Both have the layers of the shipped `mlp`, so `init` can give them its weights. What they learn of
their opponents is added to the first layer's sums, through weights that start at zero.
"""

from torch import Tensor, nn
from torch.nn import functional

from cascade_training import PPO, Batch

#: The most opponents, and the numbers in `batch.rival_styles` for each.
RIVALS, STYLE = 5, 10


class Hinted(nn.Module):
    def __init__(self, features: int, choices: int, width: int, hints: int) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(size, width) for size in (features, width, width))
        self.head = nn.Linear(width, choices + 2)
        self.hint = nn.Linear(hints, width, bias=False)
        nn.init.zeros_(self.hint.weight)

    def play(self, x: Tensor, hints: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and the value."""
        x = (self.hidden[0](x) + self.hint(hints)).relu()
        outputs = self.head(self.hidden[2](self.hidden[1](x).relu()).relu())
        return outputs[..., :-2], outputs[..., -1]


class PredictsStyles(Hinted):
    """It estimates each opponent's style from the finished rounds, and plays on the estimate."""

    def __init__(self, features: int, choices: int, width: int = 160) -> None:
        super().__init__(features, choices, width, RIVALS * STYLE)
        self.guess = nn.Linear(features, RIVALS * STYLE)
        nn.init.zeros_(self.guess.weight)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        guess = self.guess(x)
        return *self.play(x, guess.detach()), {"styles": guess.unflatten(-1, (RIVALS, STYLE))}


class StylesFirst(PPO):
    """For `PredictsStyles`. The policy stays as it is until the estimates are worth something."""

    def loss(self, batch: Batch) -> Tensor:
        truth = functional.pad(batch.rival_styles, (0, 0, 0, RIVALS - batch.rival_styles.shape[2]))
        error = functional.mse_loss(batch.extras["styles"], truth)
        batch.log("style_error", error)
        return error + (super().loss(batch) if batch.progress > 0.05 else self.value_loss(batch))


class PredictsPicks(Hinted):
    """A GRU follows the match, and is trained to foresee each opponent's next pick."""

    def __init__(self, features: int, choices: int, width: int = 160, memory: int = 48) -> None:
        super().__init__(features, choices, width, memory)
        self.memory = nn.GRU(features, memory, batch_first=True)
        self.guess = nn.Linear(memory, RIVALS * choices)

    def initial_state(self, batch: int) -> Tensor:
        return self.guess.weight.new_zeros(batch, self.memory.hidden_size)

    def unroll(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor, dict[str, Tensor]]:
        remembered, last = self.memory(x, state[None])
        picks = self.guess(remembered).unflatten(-1, (RIVALS, -1))
        return *self.play(x, remembered), last[0], {"picks": picks}

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor, dict[str, Tensor]]:
        logits, value, state, extras = self.unroll(x[:, None], state)
        return logits[:, 0], value[:, 0], state, {"picks": extras["picks"][:, 0]}


def pick_loss(batch: Batch, weight: float = 0.1) -> Tensor:
    """For `PredictsPicks`."""
    logits = batch.extras["picks"][:, :, : batch.rival_actions.shape[2]]
    return weight * functional.cross_entropy(logits.flatten(0, 2), batch.rival_actions.flatten())
