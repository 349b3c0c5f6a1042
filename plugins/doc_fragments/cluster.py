# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The options that say which cluster to talk to."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kubeconfig:
    description:
      - Path of a kubeconfig on the controller. Defaults to the variable C(metalwake_kubeconfig).
      - Without either, credentials come from the C(K8S_AUTH_*) environment variables (C(KUBECONFIG), C(CONTEXT),
        C(HOST), C(API_KEY), C(VERIFY_SSL), C(SSL_CA_CERT), C(CERT_FILE), C(KEY_FILE) and more), else from
        E(KUBECONFIG) or C(~/.kube/config), else from the service account of the pod that Ansible runs in.
      - A kubeconfig is read as kubectl reads it, with its credential plugins, impersonation and proxies. The
        context's namespace is not used.
    type: path
  context:
    description:
      - The kubeconfig's context. Defaults to the variable C(metalwake_context), else to the current context.
    type: str
requirements:
  - Python 3.11 or newer and the libraries in C(meta/requirements.txt), on the controller
"""
