"""The table sizes at which an entrant plays."""

from collections.abc import Iterable, Iterator, Sequence

from cascade_env.arena.run import Run
from cascade_env.errors import InputError, check_int
from cascade_env.game.rules import MAX_PLAYERS, MIN_PLAYERS, TABLE_SIZES
from cascade_env.policies import check_rules

Sizes = int | Iterable[int] | None


def reusable(asked: Sizes) -> Sizes:
    """The sizes in a form that each of several entrants can read."""
    return list(asked) if isinstance(asked, Iterator) else asked


def choose_sizes(run: Run, places: Sequence[int], asked: Sizes) -> tuple[list[int], dict[int, str]]:
    """The sizes for these of the run's entrants, and why they cannot play some others.

    The default is all from three to six that they support, or else two. A size that is asked for
    is played or refused.
    """
    refusals = {}
    for size in range(MIN_PLAYERS, MAX_PLAYERS + 1):
        try:
            for place in places:
                check_rules(run.entrants[place].policy, run.rules(size))
        except InputError as error:
            refusals[size] = error
    if asked is None:  # where they play none, one refusal says why
        fallback = TABLE_SIZES[0] if MIN_PLAYERS in refusals else MIN_PLAYERS
        asked = [size for size in TABLE_SIZES if size not in refusals] or fallback
    listed = list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str) else []
    given: Sequence[object] = listed or [asked]
    sizes = {check_int("num_players", size, MIN_PLAYERS, MAX_PLAYERS) for size in given}
    if refused := sizes & refusals.keys():
        raise refusals[min(refused)]
    refusals.pop(MIN_PLAYERS, None)
    return sorted(sizes), {size: str(error) for size, error in refusals.items()}
