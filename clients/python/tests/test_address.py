import pytest

from redis_ratelimit import address_key
from redis_ratelimit.asgi import client_address

FORMS = {
    "192.0.2.7": [
        "192.0.2.7",
        "192.0.2.7:4711",
        " 192.0.2.7\n",
        "::ffff:192.0.2.7",
        "::FFFF:c000:207",
        "[::ffff:192.0.2.7]:80",
    ],
    "2001:db8:0:100::/56": [
        "2001:db8:0:100::1",
        "2001:0DB8:0000:01ff:ffff:ffff:ffff:ffff",
        "[2001:db8:0:100::1]",
        "[2001:db8:0:100::1]:443",
        "2001:db8:0:100::1%eth0",
    ],
    "2001:db8:0:200::/56": ["2001:db8:0:200::"],
}


@pytest.mark.parametrize("key", FORMS)
def test_every_form_of_a_caller_gives_one_key(key):
    assert {address_key(form) for form in FORMS[key]} == {key}


@pytest.mark.parametrize("text", ["", "unknown", "example.com:80", "[::1", "1.2.3.4, 5.6.7.8"])
def test_other_text_is_an_error_but_shares_one_key_in_the_middleware(text):
    with pytest.raises(ValueError):
        address_key(text)
    assert client_address({"client": (text, 1)}) == client_address({"client": None}) == "unknown"
