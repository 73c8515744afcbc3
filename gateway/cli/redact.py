import click


@click.command("redact")
def redact_command() -> None:
    raise NotImplementedError
