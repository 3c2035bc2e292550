"""Benchmark 2, and what its withheld run can see."""

import io
from statistics import fmean

import numpy as np
import pytest

from arena_helpers import lowest, save_checkpoint
from cascade_env import Population, Traits, arena, load_policy
from cascade_env.agents.shipped import AGENTS, MEMBERS
from cascade_env.arena import comparing, planning
from cascade_env.bots import BOTS
from cascade_env.engine.policy import traits_of
from cascade_env.game.cards import GROUPS
from cascade_env.game.layouts import SIZES
from cascade_env.search import Guided
from recorded import random_batch

HALVES = {"familiar": "population:hearts*3+spades", "novel": "greedy:epsilon=0.5:envy=9"}


@pytest.fixture
def cheap(monkeypatch):
    monkeypatch.setattr(comparing, "HALVES", HALVES)
    monkeypatch.setattr(comparing, "DEALS", 4)


def play(entrants, **options):
    return arena.benchmark(entrants, version=2, workers=1, **options)


def test_the_standard_setting_has_two_halves_at_each_size(cheap):
    result = play("greedy")
    (entry,) = result.results
    assert (result.standard, result.changed, result.setup.rounds) == (True, [], 5)
    assert [(p.players, p.deals) for p in entry.pairings] == [
        (n, 2) for n in (3, 3, 4, 4, 5, 5, 6, 6)
    ]
    shares = [pairing.alone.times_par.mean for pairing in entry.pairings]
    assert result.overall.mean == pytest.approx(fmean(shares))
    assert entry.by_half["novel"].mean == pytest.approx(fmean(shares[1::2]))
    assert entry.by_size[4].mean == pytest.approx(fmean(shares[2:4]))
    data = result.to_dict()
    assert data["differences"] == [] and len(entry.by_round) == 5
    assert all(data[key] == data["results"][0][key] for key in ("overall", "adaptation_gain"))


def test_what_is_changed_is_listed_for_each_entrant(cheap, tmp_path):
    informed = Guided("greedy", "greedy", informed=True, worlds=1, options=1)
    entrants = [save_checkpoint(tmp_path / "a.safetensors", (6,)), "test-v1-young", informed]
    result = play(entrants, among="random", num_players=6, deals=1, seed=1)
    common = ["among", "players", "deals", "seed"]
    assert [one.changed for one in result.results] == [
        common,
        [*common, "knows test-v1"],
        [*common, "informed"],
    ]
    assert not result.standard and result.results[0].by_half == {}
    assert [p.deals for p in play("greedy", num_players=6, deals=3).results[0].pairings] == [2, 1]
    with pytest.raises(ValueError, match="at least 2"):
        play("greedy", deals=1)


class Contrarian:
    """Collects spades unless the first round's piles show that a rival does, and else hearts."""

    def __init__(self):
        self.bots = load_policy("hearts"), load_policy("spades")

    def __call__(self, view, rng):
        hearts, spades = (bot(view, rng) for bot in self.bots)
        if not view.recent(1).piles.size:
            return hearts
        taken = np.vectorize(int.bit_count)(
            (view.past_piles[:, 0, 1:] & GROUPS["spades"]).astype(object)
        )
        return np.where(taken.max(axis=1) < 5, spades, hearts)


def test_the_gain_is_the_lead_over_the_same_player_without_the_past(cheap):
    adapts = Contrarian()
    result = play(
        [adapts, lambda view, rng: adapts(view.without_past(), rng)], num_players=3, deals=200
    )
    (seeing, blind), (lead,) = result.results, result.differences
    assert (seeing.adaptation_gain, seeing.gain_by_half) == (lead.overall, lead.by_half)
    assert seeing.gain_by_half["familiar"].low > 0.3
    assert blind.adaptation_gain.mean == lead.without_past.mean == 0


def test_only_the_entrant_is_denied_the_past():
    seen = []

    def spy(view, rng):
        if view.round:
            cards = view.past_hands, view.past_picks, view.past_piles
            seen.append(any(one.any() for one in cards))
            assert view.past_scores.any()
        return lowest(view, rng)

    for entrant, among in (spy, spy), (Population([spy, spy]), Population([spy])):
        seen.clear()
        play(entrant, among=among, num_players=6, deals=1)
        by_seat = np.reshape(seen, (2, 6, -1, 6))  # run, rotation, turn, seat
        assert by_seat[0].all() and (by_seat[1] == ~np.eye(6, dtype=bool)[:, None]).all()


@pytest.mark.parametrize("spec", ["ppo-v1", "ppo-v1:clubs=3", "heuristic", "train-v1"])
def test_the_gain_of_a_player_that_ignores_the_past_is_exactly_0(spec, cheap, monkeypatch):
    skipped = play(spec, num_players=5)
    monkeypatch.setattr(planning, "_ignores_past", lambda *_: False)
    played = play(spec, num_players=5, csv=(games := io.BytesIO()))
    assert played == skipped and played.adaptation_gain.mean == 0
    assert b"without past" in games.getvalue()


def test_a_recurrent_network_brings_nothing_from_the_run_that_saw_the_past(tmp_path):
    torch = pytest.importorskip("torch")
    from cascade_training import export

    class Remembers(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.read, self.pick = torch.nn.Linear(SIZES["match"], 8), torch.nn.Linear(8, 52)

        def initial_state(self, batch):
            return torch.zeros(batch, 8)

        def forward(self, x, state):
            state = torch.sin(state + self.read(x))
            return 9 * self.pick(state), state[:, 0], state

    export(Remembers(), path := tmp_path / "a.safetensors", observation="match")
    fresh, game = load_policy(path), {"among": "greedy", "num_players": 6, "deals": 3}

    def round_scores(entrant):
        """Those of the run that sees the past, and of the other."""
        play(entrant, csv=(games := io.BytesIO()), **game)
        rows = [row.split(b",")[-5:] for row in games.getvalue().splitlines()[1:]]
        return rows[: len(rows) // 2], rows[len(rows) // 2 :]

    seeing, withheld = round_scores(path)
    assert seeing != withheld == round_scores(lambda view, rng: fresh(view.without_past(), rng))[0]


def test_those_that_promise_to_ignore_the_past_do():
    view = random_batch(4, 2 * 13 + 3, games=6, rounds=4).view(1)
    styles = np.tile(Population.generate(["greedy"], 4).styles, (6, 1, 1))
    informed = "guided:informed=true:worlds=8:rivals=ppo-v0:ppo-v1"
    named = {*BOTS, *AGENTS, *MEMBERS} - {"search", "ppo-v2"}
    for spec in *named, "ppo-v1:repeat=3", informed:
        policy, shown = load_policy(spec), view.with_styles(styles)
        one, other = (policy(v, np.random.default_rng(0)) for v in (shown, shown.without_past()))
        assert traits_of(policy).ignores_past and np.array_equal(one, other), spec
        if hasattr(policy, "probabilities"):
            chances = policy.probabilities(view.without_past())
            assert np.array_equal(chances, policy.probabilities(view)), spec
    for spec in "search", "ppo-v2", "guided:ppo-v1", "ppo-v1:envy=1":
        assert not traits_of(load_policy(spec)).ignores_past
    assert not traits_of(Guided("ppo-v1:envy=1", "ppo-v0", informed=True)).ignores_past


def test_an_informed_player_plays_without_the_past_only_among_those_that_react_to_it(
    cheap, tmp_path
):
    def told(view, rng):
        return lowest(view, rng)

    told.traits = Traits(informed=True, ignores_past=True)
    play(told, num_players=6, records=tmp_path)
    withheld = {path.name for path in tmp_path.glob("*without-past*")}
    assert len(withheld) == 6 and all("novel" in name for name in withheld)
