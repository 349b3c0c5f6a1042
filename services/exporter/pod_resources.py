"""The helper that does what needs root: it asks the kubelet who holds each GPU, and finds the GPUs' processes.

It runs alone in its container, listens on no network and loads no driver.
"""

from __future__ import annotations

import logging
import threading
from pathlib import Path

from ...plugins.module_utils.names import GPU_RESOURCE_DOMAINS
from ..drm.remote_scan import listen, serve
from ..stop_signal import StopSignal
from .allocations import Allocation, write_allocations
from .flags import new_parser
from .grpc_call import call, fields

_LIST = "/v1.PodResourcesLister/List"
_TIMEOUT = 10

log = logging.getLogger(__name__)


def _texts(message: memoryview, number: int) -> list[str]:
    return [str(text, errors="replace") for text in fields(message, number)]


def _text(message: memoryview, number: int) -> str:
    return "".join(_texts(message, number)[-1:])


def _device(device_id: str) -> str:
    """The shares of one GPU are card0-0, card0-1 and so on, or UUID::0, UUID::1."""
    return device_id.partition("-")[0] if device_id.startswith("card") else device_id.partition("::")[0]


def _is_gpu(resource: str) -> bool:
    # Intel's monitoring resources grant every GPU, to a pod that uses none.
    return resource.startswith(tuple(GPU_RESOURCE_DOMAINS.values())) and not resource.endswith("monitoring")


def list_allocations(kubelet: Path) -> set[Allocation]:
    """The numbers are those of the fields in the kubelet's PodResources API, v1."""
    return {
        Allocation(_device(device_id), resource, _text(pod, 2), _text(pod, 1), _text(container, 1))
        for pod in fields(call(kubelet, _LIST, _TIMEOUT), 1)
        for container in fields(pod, 3)
        for devices in fields(container, 2)
        if _is_gpu(resource := _text(devices, 1))
        for device_id in _texts(devices, 2)
    }


def _follow_kubelet(kubelet: Path, output: Path, interval: float, stopping: StopSignal) -> None:
    failing = False
    while not stopping.wait(0):
        try:
            allocations = list_allocations(kubelet)
        except OSError as error:
            output.unlink(missing_ok=True)
            if not failing:
                cure = "If the kubelet runs, check gpu_exporter_pod_resources_dir."
                log.warning("The kubelet does not answer on %s: %s. %s", kubelet, error.strerror or error, cure)
            failing = True
        else:
            write_allocations(output, allocations, interval + _TIMEOUT)
            failing = False
        stopping.wait(interval)
    output.unlink(missing_ok=True)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--socket", type=Path, default=Path("/var/lib/kubelet/pod-resources/kubelet.sock"))
    parser.add_argument("--allocations-file", type=Path, help="where to write who holds each GPU")
    parser.add_argument("--interval", type=float, default=15, help="seconds between questions")
    parser.add_argument("--fdinfo-socket", type=Path, help="where the exporter asks for the GPUs' processes")
    parser.add_argument("--root", type=Path, default=Path("/"), help="the folder that holds proc/")
    options = parser.parse_args()
    if not options.allocations_file and not options.fdinfo_socket:
        parser.error("give --allocations-file, --fdinfo-socket or both")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    stopping = StopSignal()
    if options.fdinfo_socket:
        arguments = (listen(options.fdinfo_socket), str(options.root / "proc"))
        threading.Thread(target=serve, args=arguments, name="fdinfo", daemon=True).start()
    if options.allocations_file:
        _follow_kubelet(options.socket, options.allocations_file, options.interval, stopping)
    while not stopping.wait(options.interval):
        pass


if __name__ == "__main__":
    main()
