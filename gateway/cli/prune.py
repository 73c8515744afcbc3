import click


@click.command("prune")
def prune_command() -> None:
    raise NotImplementedError
