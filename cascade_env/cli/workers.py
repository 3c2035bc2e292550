"""`--workers` and `--scheduler`, which give a command its `workers`."""

from collections.abc import Callable
from typing import Any

import click

from cascade_env.cli.options import F
from cascade_env.errors import InputError, plain, require

_ADDRESS = "cascade.scheduler"


def workers_options(help: str) -> Callable[[F], F]:
    count = click.option(
        "--workers", type=int, callback=_workers, help=f"{help}  [default: all cores]"
    )
    scheduler = click.option(
        "--scheduler",
        metavar="tcp://HOST:PORT",
        is_eager=True,
        expose_value=False,
        callback=lambda ctx, _, address: ctx.meta.update({_ADDRESS: address}),
        help="Use the workers of this Dask cluster; needs the dask extra.",
    )
    return lambda command: count(scheduler(command))


def _workers(ctx: click.Context, _: click.Parameter, count: int | None) -> Any:
    if (address := ctx.meta.get(_ADDRESS)) is None:
        return count
    if count is not None:
        raise click.UsageError(
            "The cluster of --scheduler has its own workers. Leave --workers out."
        )
    distributed = require("distributed", "dask", "--scheduler")
    try:
        client = ctx.with_resource(distributed.Client(address or "?", set_as_default=False))
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {plain(address)} ({plain(error)}). Give the address "
            "that `dask scheduler` printed."
        ) from error
    if not client.nthreads():
        click.echo("Waiting for a worker to join the cluster.", err=True)
    return client.get_executor()
