"""A command's help, with its flags grouped by topic."""

from collections.abc import Callable, Mapping

import click
import cloup


def by_topic(topics: Mapping[str, str]) -> Callable[[click.Command], click.Command]:
    """Show a command's options under headings, each of which lists their parameters' names."""

    def regrouped(command: click.Command) -> click.Command:
        rest, grouped = {one.name: one for one in command.params}, []
        for title, names in topics.items():
            group = cloup.OptionGroup(title)
            for name in names.split():
                grouped.append(option := rest.pop(name))
                vars(option)["group"] = group  # where cloup looks for it
        params = [*rest.values(), *grouped]
        return cloup.Command(
            command.name, callback=command.callback, params=params, help=command.help
        )

    return regrouped
