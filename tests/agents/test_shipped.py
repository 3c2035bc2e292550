"""The shipped agents: what they are, how they were made, and that they play well."""

import hashlib

import numpy as np
import pytest

from cascade_env import BatchEnv, NetworkPolicy, load_policy
from cascade_env.agents.checkpoint import load_checkpoint
from cascade_env.agents.shipped import POPULATIONS, agent_path, shipped_files
from cascade_env.arena import play_table
from cascade_env.bots import BOTS
from cascade_env.errors import CheckpointError, InputError
from cascade_training.recipe import load_recipe
from places import ROOT
from reference import TABLE_SIZES

#: Published results rest on these bytes. Other weights need another name.
SHA256 = {
    "ppo-v0-3p": "54a1af98b8c92e50",
    "ppo-v0-4p": "c41e390dd4e1982c",
    "ppo-v0-5p": "0722d329d0488c2b",
    "ppo-v0-6p": "0291369f5d25b963",
    "ppo-v0-base": "42641da1241eebea",
    "ppo-v1-3p": "c53fa82e2f080be0",
    "ppo-v1-4p": "6475b8ca716afc3b",
    "ppo-v1-5p": "d8eaa76f8964d852",
    "ppo-v1-6p": "fcba44db8858526c",
    "ppo-v2-3p": "52c704bfbc39a6ea",
    "ppo-v2-4p": "09ff6cbcc1b9259c",
    "ppo-v2-5p": "3e348056b0395560",
    "ppo-v2-6p": "6a8e1cdcf2a78115",
    "test-v1-aloof": "322d23b05c10e364",
    "test-v1-base": "5130adc2e55132a1",
    "test-v1-clubs": "2ef7d88006d97577",
    "test-v1-courts": "b86c7a2dc0748a93",
    "test-v1-selfish": "688aacf686abd639",
    "test-v1-spades": "1b46dd8941d4d0b4",
    "test-v1-values": "e84306d314c6b4c2",
    "test-v1-young": "272439b264fcf752",
    "train-v1-aces": "1fbeb050965c29f4",
    "train-v1-base": "7871e87e10420a8a",
    "train-v1-diamonds": "2ef26bda27fe4e6c",
    "train-v1-hearts": "62260e98c19b80d8",
    "train-v1-mixed": "aa093c397d43dd56",
    "train-v1-spades": "3636fe2dae7e5a86",
    "train-v1-values": "f2e28648d6805316",
    "train-v1-young": "0a3873ee7cb92c6b",
    "test-v2-mmd": "3720a8fc7e41f529",
    "test-v2-ppo": "c8a3eafc4fe4d6a6",
    "valid-v2-mmd": "e5320a1dbedea538",
    "valid-v2-ppo": "53fe900d0d6aabdd",
}
MEMBER_LISTS = {
    "test-v2-familiar": "70e29b6cbc96185c",
    "test-v2-novel": "18e255616b9249a3",
    "train-v2": "99defeb5cc5fa908",
    "valid-v2": "c67f1a5fdf3ffb4d",
}
HELD_OUT = {"search", "random", "clubs", "hearts", "faces"}


def test_the_files_stay_as_they_are():
    files = shipped_files() | shipped_files(".toml")
    found = {name: hashlib.sha256(v.read_bytes()).hexdigest()[:16] for name, v in files.items()}
    assert found == SHA256 | MEMBER_LISTS


@pytest.mark.parametrize("name", SHA256)
def test_each_file_was_made_by_the_whole_recipe_of_its_name(name):
    checkpoint, recipe = load_checkpoint(shipped_files()[name]), load_recipe(name)
    then = {"precision": checkpoint.recipe.get("precision")} if recipe.precision == "auto" else {}
    assert recipe.from_dict(checkpoint.recipe) == recipe.from_dict(recipe.as_dict(), then)
    assert recipe.steps <= checkpoint.steps < recipe.steps + 2 * recipe.rollout


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("training/recipes/ppo-v*.toml")), ids=lambda f: f.stem
)
def test_no_stage_of_an_agent_meets_the_held_out_bots(file):
    recipe = load_recipe(file)
    met = " ".join([*recipe.bots, *recipe.opponents, *recipe.eval_against])
    assert "heuristic" in met and not [bot for bot in HELD_OUT if bot in met]


@pytest.mark.parametrize("players", TABLE_SIZES)
def test_the_second_stage_of_ppo_v1_starts_from_the_first(players):
    first, second = (load_recipe(f"ppo-v1-{players}p{stage}") for stage in ("-base", ""))
    assert second.init == f"runs/ppo-v1-{players}p-base/final.safetensors"
    assert (first.players, first.hidden) == (second.players, second.hidden)


@pytest.mark.parametrize("name", ["ppo-v1", "ppo-v2"])
def test_an_agent_is_small(name):
    assert sum(agent_path(name, size).stat().st_size for size in TABLE_SIZES) <= 5_000_000


def test_the_populations_are_apart_small_and_play_every_size():
    seeds = []
    for population, members in POPULATIONS.items():
        assert len(members) >= 8
        for checkpoint in (load_checkpoint(shipped_files()[member]) for member in members):
            recipe = checkpoint.recipe
            met = [recipe["init"], *recipe["bots"], *recipe["opponents"], *recipe["eval_against"]]
            assert {name for name in met if name and not name.startswith(population)} <= set(BOTS)
            assert list(checkpoint.table_sizes) == list(TABLE_SIZES) and not checkpoint.graph
            seeds.append(checkpoint.seed)
    assert len(set(seeds)) == len(seeds)
    files = [shipped_files()[member] for members in POPULATIONS.values() for member in members]
    assert sum(file.stat().st_size for file in files) <= 8_000_000


def test_nothing_else_learns_from_the_held_out_populations_or_models_them():
    files = [*ROOT.glob("training/*/*.toml"), ROOT / "tools/fit_rivals.py"]
    users = {file.stem for file in files if "test-v" in file.read_text()}
    assert users and all(name.startswith("test-v") for name in users)


@pytest.mark.parametrize("players", TABLE_SIZES)
@pytest.mark.parametrize(
    ("name", "files"),
    [("ppo", "ppo-v0"), ("ppo-v0", "ppo-v0"), ("ppo-v1", "ppo-v1"), ("ppo-v2", "ppo-v2")],
)
def test_a_name_gives_its_files_chances_and_values_throughout_a_match(name, files, players):
    agent, fixed = load_policy(name), load_policy(shipped_files()[f"{files}-{players}p"])
    batch, rng = BatchEnv(16, players, rounds=2), np.random.default_rng(0)
    batch.start(0)
    while not batch.done:
        view = batch.view(1)
        chances, values = agent.probabilities(view), agent.value(view)
        assert np.array_equal(chances, fixed.probabilities(view))
        assert np.allclose((chances * view.action_mask).sum(axis=1), 1)
        assert values.shape == (16,) and values.min() >= 0 and values.max() <= 1
        batch.advance(batch.random_picks(rng))


@pytest.mark.parametrize("players", TABLE_SIZES)
@pytest.mark.parametrize("name", ["ppo", "ppo-v1", "ppo-v2"])
def test_it_beats_greedy_in_both_directions(name, players):
    def times_par(alone, others):
        table = play_table([alone] + [others] * (players - 1), deals=100, seed=1, workers=1)
        return table.entrants[0].times_par

    assert times_par(name, "greedy").low > 2
    assert times_par("greedy", name).high < 1


@pytest.mark.parametrize("name", ["ppo", "ppo-v1"])
def test_it_refuses_a_reduced_deck(name):
    with pytest.raises(CheckpointError, match="full deck"):
        load_policy(name).check_rules(BatchEnv(1, 3, deck="small").rules)


def test_a_name_is_not_taken_for_argmax():
    with pytest.raises(InputError, match="argmax must be True or False"):
        NetworkPolicy(load_policy("ppo-v1").network(4).checkpoint, "mine")
