import click


@click.command("secrets")
def secrets_command() -> None:
    raise NotImplementedError
