"""A researcher's own network, loss or algorithm: finding it and blaming it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cascade_env.errors import CascadeError, InputError, plain
from cascade_env.policies.spec import CodeSpec, Spec
from cascade_training.recipe import Code


def find(what: str, text: str) -> tuple[Any, dict[str, Any]]:
    """What a recipe's `network`, `loss` or `algorithm` names, and the arguments after the name."""
    if isinstance(text, Code):
        return text.target, {}
    if "<" in text.rpartition(":")[2]:
        raise InputError(
            f"The {what} {plain(text)} cannot be imported by its name. Give it again, as in "
            f"resume(folder, {what}=...)."
        )
    spec = Spec.parse(text)
    if not isinstance(spec, CodeSpec):
        raise InputError(f"The {what} must be file.py:Name or module:Name, not {plain(text)}.")
    return spec.find(what), dict(spec.options)


@contextmanager
def blaming(what: str, name: str, fix: str) -> Iterator[None]:
    """Turn a failure of someone's code into one error that names it."""
    try:
        yield
    except CascadeError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"The {what} {plain(name)} failed: {type(error).__name__}: {plain(error)[:500]}. {fix}"
        ) from error
