"""Whose server an address names."""

import ipaddress
import re


def is_openai(url: str) -> bool:
    return bool(re.match(r"https://([a-z]+\.)?api\.openai\.com(:443)?(/|$)", url.lower()))


def is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return f".{host.rstrip('.')}".endswith(".localhost")
    return address.is_loopback or address.is_unspecified
