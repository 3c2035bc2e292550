import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

from browser import open_page
from cascade_env import breakdown, load_policy
from cascade_env.cli import main
from cascade_env.display.advice import Adviser
from cascade_env.display.replay import replay_page
from cascade_env.errors import PolicyError, plain
from cascade_env.game.cards import CARD_NAMES, cards_in
from cascade_env.search import Guided
from recorded import HOSTILE_NAMES, SMALL_DECK, random_record


class HighCards:
    """Prefers high cards, and values a position by its hand, so that seats and turns differ."""

    def probabilities(self, view):
        weights = view.action_mask * np.arange(1, 53) ** 2.0
        return weights / weights.sum(1, keepdims=True)

    def value(self, view):
        return view.action_mask.argmax(1) / 100


def replay(*args):
    return CliRunner().invoke(main, ["replay", *map(str, args)])


def data_of(path):
    return json.loads(
        re.search(r'type="application/json">(.*)</script>', path.read_text("utf-8"))[1]
    )


def rows(page):
    """What each seat's row shows."""
    return page.evaluate("""() => [...document.querySelectorAll(".seat")].map((row) => {
        const all = (query) => [...row.querySelectorAll(query)];
        const cards = (query) => all(query).map((slot) => slot.dataset.card ?? null);
        const texts = (query) => all(query).map((element) => element.textContent);
        return {
            hand: cards(".hand .slot"), pile: cards(".pile .slot"), picked: cards(".picked"),
            chances: texts(".chance"), value: texts(".value b"), points: texts(".points span"),
            won: texts(".won").length > 0,
        };
    })""")


def names(cards):
    return [CARD_NAMES[card] for card in cards_in(cards)]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    return page.inner_text("#clock")


def test_stepping_through_a_match_in_a_browser(tmp_path):
    record, agent = random_record(5, rounds=2), HighCards()
    (tmp_path / "game.html").write_text(replay_page(record, Adviser(agent, "high")), "utf-8")
    with open_page(tmp_path / "game.html") as page:
        assert press(page, "ArrowLeft") == "Round 1 of 2, turn 1 of 10"
        assert press(page, *["ArrowRight"] * 7, "ArrowLeft") == "Round 1 of 2, turn 7 of 10"
        batch = record.replay(6)
        piles = [names(pile) for pile in batch.piles[0]]
        table = rows(page)
        for seat, (row, points) in enumerate(zip(table, breakdown(piles), strict=True)):
            view = batch.view(seat)
            assert (row["hand"], row["pile"]) == (names(view.hand[0]), piles[seat])
            assert row["picked"] == [CARD_NAMES[record.picks[0][6][seat]]]
            assert row["points"] == [str(value) for value in points.values()]
            assert row["value"] == [f"{agent.value(view)[0]:.2f}"]
            chances = agent.probabilities(view)[0, cards_in(view.hand[0])]
            shown = [int(text.rstrip("%")) for text in row["chances"]]
            assert shown == pytest.approx(100 * chances, abs=0.51)
        assert page.locator(".kitty [data-card]").count() == 2
        assert page.locator("#chart polyline").count() == 5
        assert "high's value of the position, on its own scale" in page.inner_text("figcaption")

        press(page, "2")
        side = rows(page)
        table[2]["points"][3] = "?"
        assert side.pop(2) == table[2]
        for row in side:
            assert (row["pile"], row["points"]) == ([None] * 6, ["?"] * 5)
            assert row["picked"] == row["chances"] == row["value"] == []
        held = {name for hand in batch.view(2).hands[0] for name in names(hand)}
        faces = page.locator("[data-card]").evaluate_all("all => all.map(e => e.dataset.card)")
        assert set(faces) == held
        assert page.locator("#chart polyline").count() == 1

        press(page, "ArrowDown")
        assert page.inner_text("[aria-pressed=true]") == "Seat 3"
        assert press(page, "PageDown") == "Round 2 of 2, turn 1 of 10"
        assert [row["pile"] for row in rows(page)] == [[]] * 5
        assert press(page, "ArrowLeft") == "End of round 1 of 2"
        assert [len(set(row["pile"])) for row in rows(page)] == [10] * 5
        assert press(page, "a", "End", "ArrowRight") == "Match over after 2 rounds"
        assert [row["won"] for row in rows(page)] == [
            s == max(record.scores) for s in record.scores
        ]
        assert page.locator(".total").all_inner_texts() == [
            f"match total {s}" for s in record.scores
        ]
        press(page, "Home")
        page.click("#next")
        page.click("text=Seat 4")
        assert press(page) == "Round 1 of 2, turn 2 of 10"
        assert rows(page)[3]["hand"] == [None] * 9


def test_names_stay_text_and_an_unfinished_game_fits_the_window(tmp_path):
    title = "</title><img src=x>$data"
    html = replay_page(random_record(3, 2, names=HOSTILE_NAMES), title=title)
    (tmp_path / "game.html").write_text(html, "utf-8")
    with open_page(tmp_path / "game.html") as page:
        assert page.locator(".name").all_text_contents() == [plain(n) for n in HOSTILE_NAMES]
        assert page.title() == f"Cascade replay {title}"
        assert page.locator("img, .chance").count() == 0
        assert not page.is_visible("#chart")
        assert press(page, "End") == "Turn 3 of 17"
        assert "The record ends here" in page.inner_text("main")
        for width in 1280, 900, 390:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_browser_helper_notices_errors_and_requests(tmp_path):
    (tmp_path / "other.css").write_text("")
    (tmp_path / "bad.html").write_text(
        '<link rel="stylesheet" href="other.css"><script>f()</script>'
    )
    with pytest.raises(AssertionError) as failure, open_page(tmp_path / "bad.html"):
        pass
    assert failure.match(r"request for .*other\.css")
    assert failure.match("page error: f is not defined")


def test_the_shipped_agent_is_shown_by_default(tmp_path):
    record, agent = random_record(6, 3), load_policy("ppo-v1")
    record.save(tmp_path / "game.json")
    assert replay(tmp_path / "game.json").exit_code == 0
    data, view = data_of(tmp_path / "game.html"), record.replay(2).view(4)
    chances = agent.probabilities(view)[0, cards_in(view.hand[0])]
    assert (data["agent"], data["valueWords"][0]) == ("ppo-v1", "win share")
    assert data["frames"][2]["chances"][4] == pytest.approx(chances, abs=1e-4)
    assert data["frames"][2]["values"][4] == pytest.approx(agent.value(view)[0], abs=1e-4)


def test_the_agent_comes_from_the_flag_and_never_from_the_record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "named.py").write_text("open('ran', 'w')")
    players = ["named.py:act", "named:act", "sb3:model.zip"]
    random_record(3, names=players, deck=SMALL_DECK).save("game.json")
    for flags, agent in ([], None), (["--no-agent"], None), (["--agent", "greedy"], "greedy"):
        result = replay("game.json", "--out", "page.html", *flags)
        assert (result.exit_code, "add --agent" in result.stderr) == (0, not flags)
        data = data_of(tmp_path / "page.html")
        assert (data["agent"], data["players"]) == (agent, players)
    assert not (tmp_path / "ran").exists()


def test_a_refused_replay_changes_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record = random_record(3, deck=SMALL_DECK)
    record.save("game.html")
    data = record.to_dict()
    data["picks"][0][2] = data["picks"][0][1]
    (tmp_path / "game.json").write_text(json.dumps(data))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for args, message in [
        (["game.json"], "round 0, turn 2, seat 0"),
        (["game.html"], "is no replay page"),
        (["game.html", "--out", "game.json"], "is no replay page"),
        (["none.json"], "No such file"),
        (["game.html", "--out", "x.html", "--agent", "search"], "no probabilities"),
        (["game.html", "--agent", "greedy", "--no-agent"], "not both"),
    ]:
        result = replay(*args)
        assert (result.exit_code, message in result.stderr) == (1, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("method", "answer", "message"),
    [
        ("probabilities", lambda view: 1 / 0, "raised ZeroDivisionError in probabilities.*turn 0"),
        ("probabilities", lambda view: np.ones(52), r"probabilities of shape \(1, 52\)"),
        (
            "probabilities",
            lambda view: np.ones((1, 52)) / 52,
            "gave the probabilities .*after the hands .*sum to 1",
        ),
        ("value", lambda view: [np.nan], "finite.*turn 0"),
        ("value", lambda view: 1 / 0, "raised ZeroDivisionError.*turn 0"),
    ],
)
def test_a_faulty_agent_is_named(method, answer, message):
    agent = HighCards()
    setattr(agent, method, answer)
    named = r"value\(view\) of mine" if method == "value" else "Policy mine"
    with pytest.raises(PolicyError, match=f"{named} .*{message}"):
        replay_page(random_record(3, 1), Adviser(agent, "mine"))


def test_an_agent_that_would_mix_up_the_seats_is_refused():
    class Remembering(HighCards):
        seen = 0

        def probabilities(self, view):
            before, self.seen = self.seen, view.action_mask
            weights = view.action_mask * (1 + np.roll(before, 1))
            return weights / weights.sum(1, keepdims=True)

    with pytest.raises(PolicyError, match="mine keeps state"):
        replay_page(random_record(3), Adviser(Remembering(), "mine"))


def test_a_page_that_cannot_be_written_is_refused_before_the_work(tmp_path, monkeypatch):
    random_record(3).save(record := tmp_path / "game.json")
    monkeypatch.delattr("cascade_env.cli.replay.replay_page")
    result = replay(record, "--no-agent", "--out", tmp_path)
    assert (result.exit_code, "it is not a file" in result.stderr) == (1, True)


def test_a_guided_agent_shows_its_belief_from_a_seats_side(tmp_path):
    record = random_record(3, deck=SMALL_DECK)
    adviser = Adviser.load(Guided("greedy", ["<img> &amp;=random:clubs=4"]), record.rules)
    (tmp_path / "game.html").write_text(replay_page(record, adviser), "utf-8")
    view = record.replay(1).view(1)
    belief = adviser.policy.belief(view)
    with open_page(tmp_path / "game.html") as page:
        press(page, "ArrowRight")
        assert page.locator(".belief").count() == 0
        press(page, "1")
        for seat, rival in (2, 0), (0, 1):
            row = page.locator(".seat").nth(seat)
            cards = np.flatnonzero(belief.piles[0, rival] >= 0.1)
            slots = row.locator(".suspected .slot").evaluate_all(
                "all => all.map(s => s.dataset.card)"
            )
            shown = [int(text[:-1]) for text in row.locator(".suspected .chance").all_inner_texts()]
            assert slots == [CARD_NAMES[card] for card in cards] != []
            assert shown == pytest.approx(100 * belief.piles[0, rival, cards], abs=0.51)
            assert (
                belief.names[belief.models[0, rival].argmax()]
                in row.locator(".belief").inner_text()
            )
            assert row.locator(".habit").all_inner_texts() == ["takes clubs early"]
        pick = adviser.policy(view, np.random.default_rng(0))[0]
        assert page.locator(".searched").get_attribute("data-card") == CARD_NAMES[pick]
