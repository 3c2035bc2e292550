"""The table sizes at which an entrant plays."""

from collections.abc import Iterable, Iterator, Sequence

from cascade_env.arena.run import Run
from cascade_env.errors import InputError, check_int
from cascade_env.game.rules import MAX_PLAYERS, MIN_PLAYERS
from cascade_env.policies import check_rules

SIZES = range(MIN_PLAYERS, MAX_PLAYERS + 1)
Sizes = int | Iterable[int] | None


def reusable(asked: Sizes) -> Sizes:
    """The sizes in a form that each of several entrants can read."""
    return list(asked) if isinstance(asked, Iterator) else asked


def choose_sizes(run: Run, places: Sequence[int], asked: Sizes) -> tuple[list[int], dict[int, str]]:
    """The sizes for these of the run's entrants, and why they cannot play some others.

    The default is all that they support. A size that is asked for is played or refused.
    """
    refusals = {}
    for size in SIZES:
        try:
            for place in places:
                check_rules(run.entrants[place].policy, run.rules(size))
        except InputError as error:
            refusals[size] = error
    if asked is None:  # where they play none, one refusal says why
        asked = [size for size in SIZES if size not in refusals] or MIN_PLAYERS
    listed = list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str) else []
    given: Sequence[object] = listed or [asked]
    sizes = {check_int("num_players", size, MIN_PLAYERS, MAX_PLAYERS) for size in given}
    if refused := sizes & refusals.keys():
        raise refusals[min(refused)]
    return sorted(sizes), {size: str(error) for size, error in refusals.items()}
