import io
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cascade_env import BatchEnv, breakdown
from cascade_env.display import Renderer
from cascade_env.display.scene import scene_of
from cascade_env.display.text import columns
from cascade_env.errors import InputError, MissingExtraError, StateError
from cascade_env.game.cards import cards_in
from cascade_env.records import Record
from recorded import HOSTILE_NAMES, SMALL_DECK, random_batch

TABLES = range(3, 7)


@pytest.fixture(params=["ansi", "rgb_array"])
def renderer(request):
    if request.param == "rgb_array":
        pytest.importorskip("PIL")
    return Renderer(request.param)


@pytest.fixture
def no_screen(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    for name in "DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER":
        monkeypatch.delenv(name, raising=False)


def small_game(deal=("2H KS 4C", "2D 3H 5C", "2S AS 6C"), picks=("KS 3H 2S", "AS 2H 2D")):
    rules = BatchEnv(1, 3, deck="2H KS 4C 2D 3H 5C 2S AS 6C 9D").rules
    return Record(rules, [deal], [picks]).replay()


def test_the_text_of_a_seat():
    assert Renderer("ansi").render(small_game(), seat=0) == (
        "Turn 3 of 3. Hands pass 0 > 1 > 2 > 0.\n"
        "\n"
        "Seat 0: player_0  (this seat's side)\n"
        "  hand  ♣ 5\n"
        "  pile  ♠ K A\n"
        "Seat 1: player_1\n"
        "  hand  ♣ 6\n"
        "  pile  2 face down\n"
        "Seat 2: player_2\n"
        "  hand  1 of:  ♣ 4   ♥ 2\n"
        "  pile  2 face down\n"
        "Kitty   1 face down\n"
        "\n"
        "          hearts  clubs  spades  diamonds  faces  score\n"
        "player_0       0      0       0         ?      9      9\n"
        "player_1       ?      ?       ?         ?      ?      ?\n"
        "player_2       ?      ?       ?         ?      ?      ?\n"
    )


@pytest.mark.parametrize(
    "other",
    [
        {"deal": ("2H KS 4C", "9D 3H 5C", "2S AS 6C"), "picks": ("KS 3H 2S", "AS 2H 9D")},
        {"picks": ("KS 2D 2S", "AS 2H 3H")},
        {"picks": ("KS 3H 2S", "AS 4C 2D")},
    ],
    ids=["unseen card", "swapped picks", "pick from a passed hand"],
)
def test_games_that_a_seat_cannot_tell_apart_look_the_same_to_it(renderer, other):
    one, two = small_game(), small_game(**other)
    assert np.array_equal(renderer.render(one, seat=0), renderer.render(two, seat=0))
    assert not np.array_equal(renderer.render(one), renderer.render(two))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(3, 6), st.sampled_from([None, SMALL_DECK]), st.integers(0, 999), st.data())
def test_a_scene_says_only_what_is_true(players, deck, seed, data):
    options = {"rounds": 2, "deck": deck, "seed": seed, "games": 2}
    turns = data.draw(st.integers(0, random_batch(players, 0, **options).rules.length))
    batch, seat = random_batch(players, turns, **options), seed % players
    table, side = scene_of(batch, 1), scene_of(batch, 1, seat)
    hands, piles = ([cards_in(cards) for cards in sets[1]] for sets in (batch.hands, batch.piles))
    assert [list(place.hand) for place in table.places] == hands
    assert sorted([*table.kitty, *np.concatenate(hands + piles)]) == list(batch.rules.deck)
    assert list(side.places[seat].hand) == hands[seat]
    for known, true, total in zip(side.places, table.places, batch.scores[1], strict=True):
        assert not known.hand or set(true.hand) <= set(known.hand)
        assert known.pile in ((), true.pile)
        assert all(p in (None, q) for p, q in zip(known.points, true.points, strict=True))
        assert known.latest in (None, true.latest)
        assert known.total == true.total == total
    if batch.turn:
        assert [list(place.pile) for place in table.places] == piles
        assert [p.points for p in table.places] == [tuple(b.values()) for b in breakdown(piles)]
    elif batch.round:
        assert [place.score for place in side.places] == batch.scores[1].tolist()
    if 0 < batch.turn < batch.rules.hand_size:
        assert [place.latest for place in table.places] == batch.history(1)[1][-1][-1]
    if not batch.done:
        taken = {card for other in range(players) if other != seat for card in piles[other]}
        assert set(side.gone) <= taken
        assert len(side.gone) == max(0, batch.turn - players + 1) * (players - 1)
        held = {card for hand in batch.view(seat).hands[1] for card in cards_in(hand)}
        assert set(side.unseen) == set(batch.rules.deck) - held


@pytest.mark.parametrize("players", TABLES)
def test_text_fits_80_columns_and_keeps_names_harmless(players):
    names = [*HOSTILE_NAMES, "李" * 99, "x" * 5000, ""][:players][::-1]
    batch, rng = random_batch(players, 0, rounds=2), np.random.default_rng(0)
    while not batch.done:
        batch.advance(batch.random_picks(rng))
        for seat in None, 1:
            lines = Renderer("ansi").render(batch, 0, seat, names).split("\n")
            assert all(line.isprintable() and columns(line) <= 80 for line in lines)


@pytest.mark.parametrize("players", TABLES)
def test_every_turn_gives_a_new_picture_of_one_size(players, no_screen):
    pytest.importorskip("PIL")
    batch, rng = random_batch(players, 0, rounds=2, deck=SMALL_DECK), np.random.default_rng(0)
    renderer, seen = Renderer("rgb_array"), set()
    for turn in range(batch.rules.length + 1):
        if turn:
            batch.advance(batch.random_picks(rng))
        for seat in None, 1:
            frame = renderer.render(batch, 0, seat, (HOSTILE_NAMES * 2)[:players])
            assert (frame.shape, frame.dtype) == ((720, 1280, 3), np.uint8)
            seen.add(hash(frame.tobytes()))
            frame[:] = 0  # the caller's to change
    assert len(seen) == 2 * (batch.rules.length + 1)


def test_every_card_can_be_told_by_its_corner():
    pytest.importorskip("PIL")
    from cascade_env.display.sprites import card_image

    corners = {card_image(card, 55).crop((0, 0, 15, 30)).tobytes() for card in [*range(52), None]}
    assert len(corners) == 53


def test_record_video(tmp_path, no_screen):
    moviepy = pytest.importorskip("moviepy")
    game = gymnasium.make(
        "cascade_env:Cascade-v0", deck=SMALL_DECK, opponents="random", render_mode="rgb_array"
    )
    env = gymnasium.wrappers.RecordVideo(game, str(tmp_path / "videos"))
    observation, _ = env.reset(seed=0)
    for _ in range(2):
        observation, *_ = env.step(observation["action_mask"].argmax())
    last = env.unwrapped.render()
    env.close()
    (video,) = (tmp_path / "videos").glob("*.mp4")
    with moviepy.VideoFileClip(video) as clip:
        frames = list(clip.iter_frames())
    assert len(frames) == 3
    assert np.abs(frames[-1].astype(int) - last).mean() < 5


def test_human_prints_the_table_where_there_is_no_screen(no_screen, capsys):
    batch = small_game()
    assert Renderer("human").render(batch, seat=1) is None
    assert capsys.readouterr().out == Renderer("ansi").render(batch, seat=1) + "\n"


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize("mode", ["ansi", "human"])
def test_cards_stay_readable_on_a_console_without_suit_symbols(
    mode, encoding, no_screen, monkeypatch
):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding))
    print(Renderer(mode).render(small_game(), players=["Zoë", "李", "Cy"]), flush=True)
    assert "pile  S K A" in console.buffer.getvalue().decode(encoding)


def test_human_shows_the_picture_in_a_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pygame = pytest.importorskip("pygame")
    batch, renderer = small_game(), Renderer("human")
    assert renderer.render(batch) is None
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    assert np.array_equal(shown, Renderer("rgb_array").render(batch))
    assert pickle.loads(pickle.dumps(renderer)).mode == "human"
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    for _ in range(2):
        renderer.render(batch)
        assert not pygame.display.get_init()
    renderer.close()
    renderer.render(batch)
    assert pygame.display.get_init()
    renderer.close()
    assert not pygame.display.get_init()


def test_a_picture_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(MissingExtraError, match=r"\.\[render\]"):
        Renderer("rgb_array").render(small_game())


def test_bad_calls_are_refused():
    with pytest.raises(InputError, match="Did you mean 'rgb_array'"):
        Renderer("rgb_aray")
    with pytest.raises(StateError, match="reset"):
        Renderer("ansi").render(BatchEnv(1))
    for bad in {"seat": 3}, {"seat": -1}, {"seat": [0]}, {"game": 1}, {"players": ["a"]}:
        with pytest.raises(InputError, match=next(iter(bad))):
            Renderer("ansi").render(small_game(), **bad)


def test_the_renderer_imports_lightly_and_the_commands_need_no_extra():
    code = (
        "import sys, cascade_env.display; assert 'tabulate' not in sys.modules\n"
        "from cascade_env.cli import play, replay, score\n"
        "assert not {'PIL', 'pygame', 'moviepy', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("max_hand", "is_listed"), [(2, True), (12, False)])
def test_a_kitty_that_is_too_long_for_a_fan_is_listed(max_hand, is_listed):
    pytest.importorskip("PIL")
    batch = BatchEnv(1, max_hand=max_hand)
    batch.start(0)
    kitty = Renderer("rgb_array").render(batch)[335:400, 150:420]
    has_faces = (kitty == (0xFF, 0xFD, 0xF7)).all(axis=2).any()
    assert has_faces != is_listed
    assert (kitty == (0xFF, 0x8D, 0x8D)).all(axis=2).any() == is_listed  # the list's red suits
