"""Tells the organiser where teams join, and with what code."""

import socket
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from arena.bots.http.addresses import is_loopback
from arena.config.model import Registration
from arena.config.tournament_file import read_tournament
from arena.storage.teams import editing_teams
from arena.tournament.registration import join_code


def announce(file: Path, served_at: str) -> list[str]:
    """The lines to print. The address is also kept, so that reissued links can be whole."""
    registration = read_tournament(file, need_secrets=False).registration
    if registration is None:
        return []
    code, sites = join_code(file, registration), _sites(served_at, registration)
    with editing_teams(registration.teams_path) as register:
        register.set_site(sites[0])
        is_open = register.is_open()
    lines = [f"Teams join at {' or '.join(f'{site}join' for site in sites)}", f"Join code: {code}"]
    if not is_open:
        lines.append("Registration is closed. `arena teams FILE open` opens it.")
    if is_loopback(urlsplit(sites[0]).hostname or ""):
        lines.append("Only this computer can reach that. With --host 0.0.0.0, its network can.")
    return lines


def _sites(served_at: str, registration: Registration) -> list[str]:
    """Nobody can visit 0.0.0.0, so name this machine's addresses, those on the club's network."""
    parts = urlsplit(served_at)
    if parts.hostname not in ("0.0.0.0", "::", None):
        return [served_at]
    family = socket.AF_INET6 if parts.hostname == "::" else socket.AF_INET
    down = {name for name, stats in psutil.net_if_stats().items() if not stats.isup}
    addresses = [
        ip_address(each.address)
        for name, found in psutil.net_if_addrs().items()
        for each in found
        if each.family == family and name not in down
    ]
    usable = [each for each in addresses if not (each.is_loopback or each.is_link_local)]
    networks = [ip_network(network) for network in registration.allow_networks]
    chosen = [each for each in usable if any(each in network for network in networks)] or usable
    hosts = [f"[{each}]" if each.version == 6 else str(each) for each in chosen] or ["localhost"]
    return [f"http://{host}:{parts.port}/" for host in hosts]
