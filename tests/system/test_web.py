import pytest

from ferrule.contracts.errors import FerruleError
from ferrule.system.web import proxy_for, web_client

PROXY = "http://proxy.test:3128"


@pytest.mark.parametrize(
    ("url", "env", "proxy"),
    [
        ("https://a.test", {}, None),
        ("https://a.test", {"HTTP_PROXY": PROXY}, None),
        ("https://a.test", {"https_proxy": "proxy.test:3128"}, PROXY),
        ("http://a.test", {"ALL_PROXY": PROXY}, PROXY),
        ("http://localhost:8000", {"ALL_PROXY": PROXY}, None),
        ("https://b.a.test:444", {"ALL_PROXY": PROXY, "NO_PROXY": "x, .a.test"}, None),
        ("https://ba.test", {"ALL_PROXY": PROXY, "NO_PROXY": "a.test"}, PROXY),
        ("https://a.test", {"ALL_PROXY": PROXY, "no_proxy": "*"}, None),
    ],
)
def test_the_proxy_for_an_address(url, env, proxy):
    assert proxy_for(url, env) == proxy


def test_a_bad_proxy_or_certificate_file_is_named(tmp_path):
    with pytest.raises(FerruleError, match="HTTPS_PROXY"):
        web_client("ftp://proxy.test", {})
    with pytest.raises(FerruleError, match="SSL_CERT_FILE"):
        web_client(None, {"SSL_CERT_FILE": str(tmp_path / "none.pem")})
