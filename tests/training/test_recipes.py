from dataclasses import fields

import pytest
from click.testing import CliRunner

from cascade_env.cli import main
from cascade_env.errors import InputError
from cascade_training import Recipe, load_recipe
from places import ROOT


def test_the_default_recipe_is_the_dataclass():
    assert load_recipe() == load_recipe("Default") == Recipe()


@pytest.mark.parametrize("path", sorted((ROOT / "training" / "recipes").glob("*.toml")), ids=str)
def test_shipped_recipes_load_by_name_and_survive_a_round_trip(path):
    recipe = load_recipe(path.stem)
    assert recipe == load_recipe(path) == Recipe.from_dict(recipe.as_dict())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_saved_on_windows_reads_like_a_clean_one(tmp_path, encoding):
    path = tmp_path / "mine.toml"
    path.write_bytes('\r\nPlayers = 5\r\n\r\ncritic = "ALL"\r\nsteps = 1e6\r\n'.encode(encoding))
    assert load_recipe(path) == Recipe(players=5, critic="all", steps=1_000_000)


def test_flags_override_the_file_as_they_are_typed():
    recipe = load_recipe(steps="2M", entropy="0.1,0", margin="0.5", hidden="8,4", bots="")
    assert (recipe.steps, recipe.entropy, recipe.margin) == (2_000_000, (0.1, 0), (0.5, 0.5))
    assert (recipe.hidden, recipe.bots) == ((8, 4), ())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stepz = 1", "stepz.*Did you mean 'steps'"),
        ("players = 7", "players"),
        ("steps = 1.5", "steps"),
        ("steps = true", "steps"),
        ("entropy = [1, 2, 3]", "entropy"),
        ("learning_rate = nan", "learning_rate"),
        ("gamma = 'high'", "gamma"),
        ("hidden = []", "hidden"),
        ("bots = [1]", "bots"),
        ("learners = 4", "learners"),
        ("critic = 'some'", "critic"),
        ("format_version = 2", "newer"),
        ("players 4", "not valid TOML"),
        pytest.param("#" * (2 << 20), "limit", id="huge"),
    ],
)
def test_a_bad_recipe_is_named(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "r.toml")


def test_every_key_has_a_flag():
    text = CliRunner().invoke(main, ["train", "--help"]).output
    assert [f.name for f in fields(Recipe) if f"--{f.name.replace('_', '-')} " not in text] == []
