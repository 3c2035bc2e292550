"""What a method for opponent modelling needs of the trainer: features, labels, extras, oracles."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from cascade_env import Style, arena, feature_sections, load_policy, observation_sections
from cascade_env.agents.encoders import ENCODERS, Encoding
from cascade_env.agents.features import encode_view
from cascade_env.agents.network import NetworkPolicy
from cascade_env.cli import main
from cascade_env.errors import InputError
from cascade_env.game.cards import KIND_OF
from cascade_env.game.layouts import LAYOUTS
from cascade_env.search import Guided
from cascade_env.styles import style_features
from cascade_training import Recipe
from recorded import random_batch

torch = pytest.importorskip("torch")
pytest.importorskip("sb3_contrib")
pytest.importorskip("onnxscript")

from cascade_env.policies.weights import load_weights
from cascade_training import train
from cascade_training.algorithms.learner import Learner

STYLED = "greedy:epsilon=0.5:clubs=6"
TINY = Recipe(
    steps=600,
    rollout=520,
    minibatch=10**6,
    hidden=(16,),
    precision="float32",
    bots=(STYLED,),
    mixed_share=1.0,
    snapshot_share=0.0,
    eval_against=("random",),
    eval_deals=10,
)


def learner(init=None, **changes):
    return Learner(replace(TINY, **changes), {STYLED: STYLED}, init=init)


def played(**changes):
    """A model after one update, and that update's batch."""
    seen = []
    model = learner(loss=[lambda batch: seen.append(batch) or 0 * batch.value.sum()], **changes)
    model.update()
    return model, seen[-1]


@pytest.mark.parametrize("observation", LAYOUTS)
@pytest.mark.parametrize("encoder", ENCODERS)
def test_the_sections_cover_the_features_and_hold_what_they_name(encoder, observation):
    view = random_batch(5, 14, games=7, rounds=2).view(1)
    sections, seen = feature_sections(encoder, observation), view.observe(observation)
    features = encode_view(Encoding(encoder, observation), view).features
    assert [s.start for s in sections.values()] == [0, *(s.stop for s in sections.values())][:-1]
    assert [*sections.values()][-1].stop == features.shape[1]
    if encoder == "raw":
        assert sections == observation_sections(observation)
        assert np.array_equal(features, seen)
        return
    worth = np.r_[[3] * 4, [1] * 16] if encoder == "kinds" else np.ones(52)
    for name in sections.keys() & {"hand", "pile", "taken", "unseen", "last_piles"}:
        counts = features[:, sections[name]].reshape(7, -1, len(worth)) @ worth
        cards = seen[:, observation_sections(observation)[name]].reshape(7, -1, 52).sum(2)
        np.testing.assert_allclose(counts, cards, atol=1e-5)
    assert features[:, sections["cards_left"]].argmax(1).tolist() == [6 - 2] * 7


@pytest.mark.parametrize("network", ["mlp", "attention"])
def test_a_raw_network_sees_the_observation_and_exports(network, tmp_path):
    model, batch = played(encoder="raw", network=network)
    assert batch.logits.shape[-1] == 52
    assert torch.equal(batch.features[..., observation_sections()["hand"]] > 0, batch.legal)
    model.checkpoint().save(path := tmp_path / "raw.safetensors")
    view = random_batch(4, 3).view(0)
    chances = load_policy(path).probabilities(view)
    again = learner(load_weights(str(path), 4), encoder="raw", network=network).checkpoint()
    np.testing.assert_allclose(NetworkPolicy(again).probabilities(view), chances, atol=1e-6)


@pytest.mark.parametrize("encoder", ["kinds", "cards"])
def test_the_labels_are_what_happened_at_the_table(encoder):
    model, batch = played(rounds=2, encoder=encoder)
    tables = model.env.tables
    picks = [tables.rivals(turn) for turn in tables.batch.position().picks]
    assert np.array_equal(batch.rival_cards.numpy(), np.stack(picks, 1))
    sets = batch.choices.gather(-1, batch.rival_actions)
    assert ((sets >> batch.rival_cards) & 1).all()
    assert (batch.hands.gather(-1, batch.rival_actions[..., None]) > 0).all()
    assert batch.round[0].tolist() == [0] * 13 + [1] * 13
    scores = tables.view().past_scores
    assert np.array_equal(batch.round_scores.numpy(), scores.repeat(13, axis=1))
    is_styled = batch.opponents == batch.opponent_names.index(STYLED)
    assert is_styled.any() and not is_styled.all()
    wanted = torch.tensor([1, -0.2, -0.2, -0.2, -0.2, -0.2, 0, 0, 0, 0.5])
    assert torch.allclose(batch.rival_styles, is_styled[..., None] * wanted)
    if encoder == "kinds":
        numbered = KIND_OF[batch.rival_cards.numpy()] < 4
        assert (batch.rival_actions.numpy() == KIND_OF[batch.rival_cards.numpy()])[numbered].all()
    else:
        assert torch.equal(batch.piles[:, :13].diff(dim=1).argmax(-1), batch.rival_actions[:, :12])


def test_counts_by_choice_refuse_a_difference_between_turns():
    _, batch = played()
    piles, left = batch.piles, batch.piles[:, :, 0]
    for wrong in (
        lambda: piles[:, 1:] - piles[:, :-1],
        lambda: left[:, 5] != left[:, 4],
        lambda: torch.diff(left, dim=1),
        lambda: piles.float().roll(-1, 1) - piles,
        lambda: torch.cat([piles[:, 1:], piles[:, -1:]], 1) - piles,
    ):
        with pytest.raises(InputError, match="rival_actions"):
            wrong()
    assert type(piles[:, :, 1] - left) is type(batch.logits - left) is torch.Tensor
    assert (piles + batch.hands).sum(-1).unique().tolist() == [13]


def test_later_tastes_replace_the_first_in_the_features():
    row = Style(clubs=6, later_aces=6, change_round=1, change_turn=0.5).row
    favourites = [style_features(row, *at)[:6].argmax() for at in [(0.9, 0), (0.4, 1), (0.5, 1)]]
    assert favourites == [0, 0, 5]


class Extras(torch.nn.Module):
    def __init__(self, features, choices):
        super().__init__()
        self.out, self.side = torch.nn.Linear(features, choices + 1), torch.nn.Linear(features, 6)

    def forward(self, x):
        outputs, side = self.out(x), self.side(x).unflatten(1, (2, 3))
        return outputs[:, 1:], outputs[:, 0], {"side": side, "size": side.square().mean()}


class Remembers(Extras):
    def initial_state(self, batch):
        return torch.zeros(batch, 1)

    def forward(self, x, state):
        logits, value, extras = super().forward(x)
        return logits, value, state + 1, extras


class Weights(Extras):
    def forward(self, x):
        return *super().forward(x)[:2], {"weight": self.side.weight}


@pytest.mark.parametrize(("network", "keep"), [(Extras, 1), (Extras, 0.5), (Remembers, 1)])
def test_a_network_hands_extras_to_its_losses(network, keep):
    def loss(batch):
        assert batch.extras["side"].shape == (*batch.action.shape, 2, 3)
        assert batch.extras["size"].shape == ()
        return batch.extras["side"].sum() + batch.extras["size"]

    model = learner(network=network, loss=[loss], keep=keep)
    before = model.policy.agent.side.bias.clone()
    model.update()
    assert (model.policy.agent.side.bias < before).all()
    assert NetworkPolicy(model.checkpoint()).probabilities(random_batch(4, 2).view(0)).any()


def test_an_extra_without_a_row_for_each_game_is_refused():
    with pytest.raises(InputError, match=r"extra 'weight'.*batch\.network"):
        learner(network=Weights)


def test_an_informed_network_is_shown_the_styles_and_every_result_says_so(tmp_path):
    _, batch = played(informed=True, table_sizes=(4,), observation="match")
    shown = batch.features[..., feature_sections("kinds", "match", informed=True)["styles"]]
    assert torch.equal(shown[..., :30], batch.rival_styles.flatten(2))
    assert not shown[..., 30:].any()

    flags = "--informed --steps 600 --rollout 300 --hidden 8 --eval-deals 5 --json --out"
    run = CliRunner().invoke(main, ["train", *flags.split(), str(tmp_path / "run")])
    assert json.loads(run.stdout)["informed"]
    agent = load_policy(path := tmp_path / "run/final.safetensors")
    result = arena.compare([path, "greedy"], among="train-v2", deals=2, workers=1)
    assert [one.informed for one in result.results] == [True, False]
    assert "is informed" in str(result) and "is informed" in result.to_latex()
    with pytest.raises(InputError, match="styles"):
        agent.probabilities(random_batch(4, 2).view(0))
    with pytest.raises(InputError, match="informed"):
        Guided(agent)
    with pytest.raises(InputError, match="informed"):
        train(replace(TINY, hidden=(8,), init=str(path)), tmp_path / "blind")


class Hinted(torch.nn.Module):
    """The layers of an `mlp`, and one beside them."""

    def __init__(self, features, choices):
        super().__init__()
        self.hidden = torch.nn.ModuleList(torch.nn.Linear(n, 160) for n in (features, 160, 160))
        self.head, self.hint = torch.nn.Linear(160, choices + 2), torch.nn.Linear(160, 1)

    def forward(self, x):
        for layer in self.hidden:
            x = layer(x).relu()
        return self.head(x)[:, :-2], self.hint(x)[:, 0]


@pytest.mark.parametrize(
    "changes",
    [
        {"informed": True, "observation": "match"},
        {"observation": "choices"},
        {"network": Hinted},
    ],
)
def test_a_baseline_starts_as_its_init_plays_and_then_learns(changes):
    start = load_weights("train-v1-base", 4)
    model = learner(
        start, **{"hidden": start.hidden, "observation": "match", "rounds": 2} | changes
    )
    styles = np.broadcast_to(Style(hearts=3).row, (6, 4, 18))
    view = random_batch(4, 16, games=6, rounds=2).view(0).with_styles(styles)
    before = NetworkPolicy(start).probabilities(view)
    np.testing.assert_allclose(
        NetworkPolicy(model.checkpoint()).probabilities(view), before, atol=1e-4
    )
    model.update()
    assert abs(NetworkPolicy(model.checkpoint()).probabilities(view) - before).max() > 1e-3


def test_the_metrics_have_each_round_and_one_short_column_for_a_population(tmp_path):
    pool = "population:" + "+".join(f"greedy:epsilon=0.{n}" for n in range(1, 9))
    recipe = replace(TINY, rounds=3, eval_against=(pool, "mine=random"), eval_deals=40)
    last = train(recipe, tmp_path).metrics[-1]
    assert [key for key in last if "share/" in key] == [
        *("win_share/population", "win_share/mine"),
        *(f"round_share/{number}" for number in (1, 2, 3)),
    ]
    assert all(0 < last[f"round_share/{number}"] < 0.6 for number in (1, 2, 3))
