import click


@click.command("upload")
def upload_command() -> None:
    raise NotImplementedError


@click.command("download")
def download_command() -> None:
    raise NotImplementedError
