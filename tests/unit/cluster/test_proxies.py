"""NO_PROXY's rules for names and IPv6, which a comparison with kubectl would need DNS or a network for."""

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.proxies import proxy_from_environment


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_direct"),
    [
        ("api.lab.invalid", "LAB.invalid", True),
        ("api.lab.invalid", "a, .lab.invalid", True),
        ("api.lab.invalid", "*.lab.invalid:443", True),
        ("api.lab.invalid", "*", True),
        ("api.lab.invalid", "ab.invalid,,lab.invalid:80", False),
        ("lab.invalid", ".lab.invalid", False),
        ("localhost:6443", "", True),
        ("[::1]", "", True),
        ("[2001:db8::1]:6443", "2001:db8::/32", True),
        ("[2001:db8::1]:6443", "[2001:db8:0::1]:6443", True),
        ("[2001:db8::1]:6443", "2001:db8::2,192.0.2.0/24", False),
    ],
)
def test_no_proxy(host, no_proxy, is_direct):
    proxy = proxy_from_environment(f"https://{host}", {"HTTPS_PROXY": "proxy.invalid:3128", "NO_PROXY": no_proxy})
    assert (proxy and proxy.address) == (None if is_direct else "proxy.invalid:3128")
