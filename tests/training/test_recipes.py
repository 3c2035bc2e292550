import tomllib
from dataclasses import fields, replace

import numpy as np
import pytest
from click.testing import CliRunner

import cascade_training
from cascade_env.cli import main
from cascade_env.errors import InputError
from cascade_training import Recipe, load_recipe
from cascade_training.recipe import FINE_TUNING
from cascade_training.studies.plan import load_plan
from places import FIXTURES, ROOT


def test_the_default_recipe_is_the_dataclass():
    assert load_recipe() == load_recipe("Default") == Recipe()


@pytest.mark.parametrize("path", sorted((ROOT / "training" / "recipes").glob("*.toml")), ids=str)
def test_shipped_recipes_load_by_name_and_survive_a_round_trip(path):
    recipe = load_recipe(path.stem)
    assert recipe == load_recipe(path) == Recipe.from_dict(recipe.as_dict())
    given = "greedy,random" if path.stem == "best-response" else "greedy"  # it takes several
    assert not replace(recipe, opponents=recipe.opponents or given).unused()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_saved_on_windows_reads_like_a_clean_one(tmp_path, encoding):
    path = tmp_path / "mine.toml"
    text = '\r\nFormat-Version = 2\r\nPlayers = 5\r\n\r\ncritic = "ALL"\r\nsteps = 1e6\r\n'
    path.write_bytes(text.encode(encoding))
    assert load_recipe(path) == Recipe(players=5, critic="all", steps=1_000_000)


@pytest.mark.parametrize("text", ["format_version = 1", "players = 4"])
def test_a_file_of_format_1_or_of_none_keeps_the_defaults_of_format_1(tmp_path, text):
    (tmp_path / "r.toml").write_text(text)
    recorded = tomllib.loads((FIXTURES / "recipe-v1.toml").read_text()) | {"format_version": 2}
    assert load_recipe(tmp_path / "r.toml").as_dict() == recorded
    assert load_recipe("default-v1").as_dict() == recorded != Recipe().as_dict()
    assert not load_recipe(FIXTURES / "recipe-v1.toml", algorithm="dmc").unused()


def test_flags_override_the_file_as_they_are_typed():
    recipe = load_recipe(steps="2M", entropy="0.1,0", margin="0.5", hidden="8,4", bots="")
    assert (recipe.steps, recipe.entropy, recipe.margin) == (2_000_000, (0.1, 0), (0.5, 0.5))
    assert (recipe.hidden, recipe.bots) == ((8, 4), ())


def test_ranges_arrays_and_decks_are_taken_as_the_environments_take_them():
    recipe = load_recipe(table_sizes=range(3, 5), hidden=np.array([8, 4]), deck=range(12))
    assert recipe == load_recipe(table_sizes=[3, 4], hidden=[8, 4], deck=list(range(12)))
    assert load_recipe(deck=None) == load_recipe()
    with pytest.raises(InputError, match="the deck"):
        load_recipe(deck=12)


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
        ("bias = ['hearts=2', 'Hearts=3']", "a group twice"),
        ("learners = 4", "learners"),
        ("opponent_weights = [2]", "each of the 0 opponents"),
        ("opponents = ['ppo']\nopponent_weights = [0]", "opponent_weights"),
        ("critic = 'some'", "critic"),
        ("format_version = 3", "newer"),
        ("players 4", "not valid TOML"),
        pytest.param("#" * (33 << 20), "limit", id="huge"),
    ],
)
def test_a_bad_recipe_is_named(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "r.toml")


def test_every_key_has_a_flag():
    text = CliRunner().invoke(main, ["train", "--help"]).output
    assert [f.name for f in fields(Recipe) if f"--{f.name.replace('_', '-')} " not in text] == []


def test_repeated_lists_add_up_and_init_leaves_a_recipes_own_network(tmp_path, monkeypatch):
    pytest.importorskip("sb3_contrib")
    given = []
    monkeypatch.setattr("cascade_training.train", lambda recipe, *_, **__: given.append(recipe))
    (tmp_path / "r.toml").write_text("network = 'mine.py:Net'")
    flags = "--bots greedy,clubs --bots hearts --bias aces=1 --bias kings=2 --init ppo-v1 --recipe"
    CliRunner().invoke(main, ["train", *flags.split(), str(tmp_path / "r.toml")])
    (recipe,) = given
    assert (recipe.bots, recipe.bias) == (("greedy", "clubs", "hearts"), ("aces=1.0", "kings=2.0"))
    assert recipe.network == "mine.py:Net" and not recipe.unused()


UNUSED = [
    ({"algorithm": "ppo"}, {"kl_weight": 50}, "algorithm"),
    ({"algorithm": "mmd"}, {"exploration": 0.5}, "algorithm"),
    ({"algorithm": "dmc"}, {"entropy": 5}, "algorithm"),
    ({"algorithm": "dmc"}, {"gae_lambda": 0}, "algorithm"),
    ({"algorithm": "dmc"}, {"clip_range": 1}, "algorithm"),
    ({"network": "mine.py:Net"}, {"hidden": [512]}, "network"),
    ({"bots": [], "opponents": ["ppo-v0"]}, {"opponent_weights": [3]}, "opponents"),
    ({"bots": ["greedy"], "snapshot_share": 0}, {"priority": 3}, "bots"),
    ({"bots": [], "snapshot_pool": 1}, {"priority": 3}, "snapshot_pool"),
    ({"optimizer": "adam"}, {"weight_decay": 1}, "optimizer"),
    ({"mixed_share": 0}, {"opponents": ["ppo-v0"]}, "mixed_share"),
    ({"mixed_share": 0}, {"learners": 1}, "mixed_share"),
    ({"snapshot_share": 1}, {"bots": ["greedy"]}, "snapshot_share"),
    ({"snapshot_share": 0}, {"snapshot_pool": 2}, "snapshot_share"),
    ({"rounds": 1}, {"by_round": True}, "rounds"),
    ({"match_lengths": [1]}, {"by_round": True}, "match_lengths"),
    ({"bots": []}, {"snapshot_share": 0.1}, "bots"),
    ({"bots": [], "snapshot_share": 0}, {"mixed_share": 1}, "bots"),
]
NOBODY = "keeps seats for opponents, but names none.*--opponent ppo-v1"


@pytest.mark.parametrize(("base", "idle", "cause"), UNUSED, ids=str)
def test_a_key_without_effect_is_refused_unless_it_is_stored_or_overridden(base, idle, cause):
    message = NOBODY if "mixed_share" in idle else f"{min(idle)} has no effect when {cause} is"
    with pytest.raises(InputError, match=message):
        load_recipe(**base, **idle)
    stored = Recipe.from_dict(Recipe(**base, **idle).as_dict())
    assert stored.unused() == {min(idle): cause}
    assert stored.without_unused() == Recipe.from_dict(idle, base) == load_recipe(**base)


def test_a_best_response_to_nobody_is_refused(tmp_path):
    pytest.importorskip("sb3_contrib")
    from cascade_training.studies.plan import Plan

    with pytest.raises(InputError, match=NOBODY):
        cascade_training.train(load_recipe("best-response"), tmp_path)
    with pytest.raises(InputError, match=NOBODY):
        load_recipe("best-response", learners=2)
    with pytest.raises(InputError, match=NOBODY):
        Plan(recipe="best-response", variants={"a": {}, "b": {"epochs": 2}})
    plan = Plan(recipe="best-response", base={"opponents": "greedy"}, variants={"a": {}})
    assert plan.recipes["a"].mixed_share == 1


def test_other_opponents_do_not_inherit_a_recipes_weights():
    assert load_recipe("ppo-v2-4p", opponents="ppo-v0").opponent_weights == ()
    assert load_recipe("ppo-v2-4p", opponent_weights="1,2,3,4").opponent_weights == (1, 2, 3, 4)
    layers = {"opponent_weights": [9, 1]}, {"opponents": ["ppo-v0", "faces"]}
    assert Recipe.from_dict(*layers).opponent_weights == (9, 1)


def test_players_and_rounds_take_effect_or_are_refused():
    assert load_recipe("strangers", players=4).sizes == (4,)
    assert load_recipe("ppo-v0-4p", table_sizes="5,3").sizes == (3, 5)
    assert load_recipe("ppo-v1-4p", rounds="2").rounds == 2
    with pytest.raises(InputError, match="players is not among the table_sizes"):
        load_recipe(players=4, table_sizes=[3, 5])
    with pytest.raises(InputError, match="rounds is not among the match_lengths"):
        load_recipe("ppo-v1-4p", rounds=3)


def test_init_brings_the_defaults_for_fine_tuning_wherever_it_is_named(tmp_path):
    def tuning(recipe):
        return {key: getattr(recipe, key) for key in FINE_TUNING}

    (file := tmp_path / "mine.toml").write_text('format_version = 2\ninit = "ppo-v0"\nshaping = 1')
    assert tuning(load_recipe(init="ppo-v0")) == FINE_TUNING != tuning(load_recipe())
    assert tuning(load_recipe(file)) == FINE_TUNING | {"shaping": (1, 1)}
    assert load_recipe(init="ppo-v0", critic="picks").critic == "picks"
    assert tuning(load_recipe("default-v1", init="ppo-v0")) == tuning(load_recipe("default-v1"))
    load_recipe(init="ppo-v0", algorithm="dmc", optimizer="adam").check_used()
    file.write_text('format_version = 2\n[variants.new]\n[variants.old]\ninit = "ppo-v0"')
    recipes = load_plan(file).recipes
    assert (tuning(recipes["new"]), tuning(recipes["old"])) == (tuning(load_recipe()), FINE_TUNING)
