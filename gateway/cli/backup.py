import click


@click.command("backup")
def backup_command() -> None:
    raise NotImplementedError
