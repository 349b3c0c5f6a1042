# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: downloads
short_description: Every image and wheel that Metalwake can need in a cluster
version_added: 0.1.0
description:
  - The wheels are needed only while C(metalwake_services_image) is empty.
author: Metalwake contributors (@metalwake)
options:
  _input:
    description: The cluster's Kubernetes version.
    type: str
    required: true
"""

EXAMPLES = r"""
images: "{{ ('1.34' | metalwake.k8s.downloads).images }}"
"""

RETURN = r"""
_value:
  description: The lists C(images) and C(wheels).
  type: dict
"""

import re
from collections.abc import Callable

from ansible.errors import AnsibleFilterError

from ..plugin_utils.images import all_images
from ..plugin_utils.paths import COLLECTION_ROOT


def downloads(version: object) -> dict[str, list[str]]:
    if not (match := re.match(r"v?1\.(\d\d+)", str(version))):
        raise AnsibleFilterError(f'{version} is not a Kubernetes version. Write it in quotes, as in "1.30".')
    pins = "".join(file.read_text() for file in COLLECTION_ROOT.glob("services/requirements/*.txt"))
    return {"images": all_images(int(match[1])), "wheels": sorted(set(re.findall(r"^\S+==\S+", pins, re.MULTILINE)))}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"downloads": downloads}
