"""`nitless signing-key`: show, make or replace the key that signs the commits of sessions."""

import asyncio
import os
from pathlib import Path

import click

from nitless.cli.serve import config_option, server_extra
from nitless.core.errors import UsageError
from nitless.service.config import load_config


@click.command("signing-key")
@config_option
@click.option("--rotate", is_flag=True, help="Replace the key with a new one. Running workers use it at once.")
@click.option(
    "--import",
    "key_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Replace it with this Ed25519 private key, in OpenSSH format.",
)
@click.option("--prove", nargs=2, metavar="NAMESPACE TOKEN", help="Sign a forge's challenge, to verify the key there.")
def command(config_file: Path | None, rotate: bool, key_file: Path | None, prove: tuple[str, str] | None) -> None:
    """Print the public key that signs the commits of sessions. The first use makes one."""
    if sum(map(bool, (rotate, key_file, prove))) > 1:
        raise UsageError("Give only one of --rotate, --import and --prove.")
    config = load_config(config_file, dict(os.environ))
    with server_extra():
        from nitless.service.sessions import signing_key
        from nitless.store.database import Store, database_url, migrate, new_engine, require_same_version
        from nitless.store.vault import Vault

    config.data_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    store = Store(new_engine(database_url(config.service.database_url, config.data_folder)))
    vault = Vault(config.service.storage_key, config.data_folder)
    asyncio.run(store.read(require_same_version))
    asyncio.run(store.write(migrate))
    if rotate or key_file:
        text = key_file.read_text(encoding="utf-8-sig", errors="replace") if key_file else None
        key = asyncio.run(store.write(signing_key.replace_key, vault, text))
    else:
        key = asyncio.run(store.write(signing_key.stored_or_new_key, vault))
    click.echo(key.sign(prove[1].encode(), namespace=prove[0]) if prove else key.public)
