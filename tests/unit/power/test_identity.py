import uuid

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.power.identity import uuids_differ, uuids_match

AS_LINUX_SHOWS_IT = "00112233-4455-6677-8899-aabbccddeeff"


@pytest.mark.parametrize(
    "sent",
    [
        pytest.param("00112233445566778899aabbccddeeff", id="RFC 4122"),
        pytest.param("33221100554477668899aabbccddeeff", id="SMBIOS"),
        pytest.param("ffeeddccbbaa99887766554433221100", id="IPMI"),
        pytest.param("ffeeddccbbaa99886677445500112233", id="SMBIOS reversed"),
    ],
)
def test_a_bmc_may_use_any_byte_order(sent):
    """Redfish gives the bytes as text, and the IPMI driver reads them in SMBIOS's order."""
    for reported in (uuid.UUID(sent), uuid.UUID(bytes_le=bytes.fromhex(sent))):
        assert uuids_match(str(reported).upper(), AS_LINUX_SHOWS_IT)
        assert uuids_differ(str(reported), AS_LINUX_SHOWS_IT.replace("ff", "fe"))


@pytest.mark.parametrize("text", ["", "N/A", "0" * 32, "F" * 32, "00020003-0004-0005-0006-000700080009"])
def test_a_placeholder_neither_matches_nor_differs(text):
    assert not uuids_match(text, text)
    assert not uuids_differ(text, AS_LINUX_SHOWS_IT)
