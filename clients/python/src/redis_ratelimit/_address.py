"""One key for each caller, however its address is written."""

from ipaddress import IPv4Address, IPv6Network, ip_address
from urllib.parse import urlsplit

NAT64 = IPv6Network("64:ff9b::/96")


def address_key(address: str, ipv6_prefix: int = 56) -> str:
    """Gives an IPv4 address, or the network of an IPv6 one, since its owner holds all of that.

    A port and a zone are dropped. Text that is no address raises ValueError.
    """
    address = address.strip()
    if address.startswith("[") or address.count(":") == 1:
        address = urlsplit(f"//{address}").hostname or address
    ip = ip_address(address)
    if isinstance(ip, IPv4Address):
        return str(ip)
    if ip in NAT64:
        return str(IPv4Address(ip.packed[-4:]))
    return str(ip.ipv4_mapped or IPv6Network((int(ip), ipv6_prefix), strict=False))
