"""Cluster Autoscaler's RPCs. All answer from memory.

The two pricing RPCs answer UNIMPLEMENTED by being absent: the `priority` expander is the way to order groups.
"""

from __future__ import annotations

import logging
import time
from typing import NoReturn

from google.protobuf.any_pb2 import Any as AnyMessage
from grpc import ServicerContext, StatusCode

from ...plugins.module_utils.autoscaler_config import Group
from . import cloud_provider_pb2 as wire
from . import placeholder_group
from .controller import Controller
from .fleet import Member
from .groups import NotDrained, Pool, RequestDenied, is_counted, is_in_group, is_upcoming
from .template import labels_when_on, template_of

SERVICE = wire.DESCRIPTOR.services_by_name["CloudProvider"]

_log = logging.getLogger(__name__)
# Both well within Cluster Autoscaler's 5 s for a call.
_FIRST_SYNC_SECONDS = 3
_WATCH_LAG_SECONDS = 1
_OUT_OF_RESOURCES = 1
# In a dry run Cluster Autoscaler may find a machine unneeded, but must never get as far as draining it.
_NEVER_SECONDS = 10 * 365 * 86400
_PLACEHOLDER = Pool(Group(placeholder_group.GROUP_ID, max_size=0))


class Provider:
    def __init__(self, controller: Controller) -> None:
        self._fleet, self._groups = controller.fleet, controller.groups
        self._wait_until_stored = controller.wait_until_stored
        self._lock = controller.lock
        self._synced = controller.synced

    def refresh(self, request: wire.RefreshRequest, context: ServicerContext) -> wire.RefreshResponse:
        self._await_sync(context)
        return wire.RefreshResponse()

    def cleanup(self, request: wire.CleanupRequest, context: ServicerContext) -> wire.CleanupResponse:
        return wire.CleanupResponse()

    def node_groups(self, request: wire.NodeGroupsRequest, context: ServicerContext) -> wire.NodeGroupsResponse:
        self._await_sync(context)
        with self._lock:
            return wire.NodeGroupsResponse(nodeGroups=[_group(pool) for pool in self._groups.pools.values()])

    def node_group_for_node(
        self, request: wire.NodeGroupForNodeRequest, context: ServicerContext
    ) -> wire.NodeGroupForNodeResponse:
        self._await_sync(context)
        node = request.node
        with self._lock:
            member = self._groups.find(node.providerID, node.name)
            # Cluster Autoscaler keeps a list of instances for two minutes, and asks about those by their id.
            if member and (is_in_group(member) or node.name == member.instance_id):
                return wire.NodeGroupForNodeResponse(nodeGroup=_group(self._groups.pool_of(member)))
            if self._fleet.config.gpu_label in node.labels and placeholder_group.belongs(self._fleet, node.name):
                return wire.NodeGroupForNodeResponse(nodeGroup=wire.NodeGroup(id=placeholder_group.GROUP_ID))
            return wire.NodeGroupForNodeResponse()

    def node_group_target_size(
        self, request: wire.NodeGroupTargetSizeRequest, context: ServicerContext
    ) -> wire.NodeGroupTargetSizeResponse:
        pool = self._pool(request.id, context)
        with self._lock:
            return wire.NodeGroupTargetSizeResponse(targetSize=len(pool.counted))

    def node_group_nodes(
        self, request: wire.NodeGroupNodesRequest, context: ServicerContext
    ) -> wire.NodeGroupNodesResponse:
        pool = self._pool(request.id, context)
        with self._lock:
            return wire.NodeGroupNodesResponse(instances=[_instance(one) for one in pool.members if is_counted(one)])

    def node_group_increase_size(
        self, request: wire.NodeGroupIncreaseSizeRequest, context: ServicerContext
    ) -> wire.NodeGroupIncreaseSizeResponse:
        pool = self._pool(request.id, context)
        if request.delta <= 0:
            _refuse(context, StatusCode.INVALID_ARGUMENT, f"An increase must be positive, not {request.delta}.")
        try:
            with self._lock:
                self._wait_until_stored(self._groups.increase(pool, request.delta, time.time()))
        except RequestDenied as refusal:
            _refuse(context, StatusCode.FAILED_PRECONDITION, str(refusal))
        return wire.NodeGroupIncreaseSizeResponse()

    def node_group_decrease_target_size(
        self, request: wire.NodeGroupDecreaseTargetSizeRequest, context: ServicerContext
    ) -> wire.NodeGroupDecreaseTargetSizeResponse:
        pool = self._pool(request.id, context)
        if request.delta >= 0:
            _refuse(context, StatusCode.INVALID_ARGUMENT, f"A decrease must be negative, not {request.delta}.")
        with self._lock:
            self._wait_until_stored(self._groups.decrease(pool, -request.delta, time.time()))
        return wire.NodeGroupDecreaseTargetSizeResponse()

    def node_group_delete_nodes(
        self, request: wire.NodeGroupDeleteNodesRequest, context: ServicerContext
    ) -> wire.NodeGroupDeleteNodesResponse:
        pool = self._pool(request.id, context)
        deadline = time.monotonic() + _WATCH_LAG_SECONDS
        with self._lock:
            members = [self._member_of(pool, node, context) for node in request.nodes]
            while True:
                try:
                    self._groups.release(pool, members, time.time())
                    self._wait_until_stored(members)
                    return wire.NodeGroupDeleteNodesResponse()
                except RequestDenied as refusal:
                    # The call may have overtaken the watch event that brings the taint.
                    left = deadline - time.monotonic()
                    if not isinstance(refusal, NotDrained) or left <= 0:
                        _refuse(context, StatusCode.FAILED_PRECONDITION, str(refusal))
                    self._lock.wait(left)

    def node_group_template_node_info(
        self, request: wire.NodeGroupTemplateNodeInfoRequest, context: ServicerContext
    ) -> wire.NodeGroupTemplateNodeInfoResponse:
        pool = self._pool(request.id, context)
        if pool is _PLACEHOLDER:
            template = placeholder_group.TEMPLATE
        elif pool.members:
            with self._lock:
                template = template_of(pool.next_to_arrive())
        else:
            # Any other error would abort the whole loop of an older Cluster Autoscaler.
            context.abort(StatusCode.UNIMPLEMENTED, f"{request.id} has no machines.")
        return wire.NodeGroupTemplateNodeInfoResponse(nodeInfo=template, nodeBytes=template)

    def node_group_get_options(
        self, request: wire.NodeGroupAutoscalingOptionsRequest, context: ServicerContext
    ) -> wire.NodeGroupAutoscalingOptionsResponse:
        override = self._pool(request.id, context).config.unneeded_seconds
        unneeded = _NEVER_SECONDS if self._fleet.config.dry_run else override
        options = None if unneeded is None else _options(request.defaults, unneeded)
        return wire.NodeGroupAutoscalingOptionsResponse(nodeGroupAutoscalingOptions=options)

    def gpu_label(self, request: wire.GPULabelRequest, context: ServicerContext) -> wire.GPULabelResponse:
        return wire.GPULabelResponse(label=self._fleet.config.gpu_label)

    def get_available_gpu_types(
        self, request: wire.GetAvailableGPUTypesRequest, context: ServicerContext
    ) -> wire.GetAvailableGPUTypesResponse:
        self._await_sync(context)
        found = (labels_when_on(member).get(self._fleet.config.gpu_label) for member in self._fleet.members.values())
        return wire.GetAvailableGPUTypesResponse(gpuTypes={kind: AnyMessage() for kind in found if kind})

    def _await_sync(self, context: ServicerContext) -> None:
        if not self._synced.is_set() and not self._synced.wait(_FIRST_SYNC_SECONDS):
            context.abort(StatusCode.UNAVAILABLE, "The Kubernetes API has not answered yet. See the service's log.")

    def _pool(self, group: str, context: ServicerContext) -> Pool:
        self._await_sync(context)
        pool = _PLACEHOLDER if group == placeholder_group.GROUP_ID else self._groups.pools.get(group)
        if pool is None:
            _refuse(context, StatusCode.NOT_FOUND, f"There is no group {group[:253]!r} in the config.")
        return pool

    def _member_of(self, pool: Pool, node: wire.ExternalGrpcNode, context: ServicerContext) -> Member:
        member = self._groups.find(node.providerID, node.name)
        if member is None or self._groups.pool_of(member) is not pool:
            _refuse(context, StatusCode.NOT_FOUND, f"{node.name[:253]!r} is not a machine of {pool.config.id}.")
        return member


def _refuse(context: ServicerContext, code: StatusCode, why: str) -> NoReturn:
    _log.warning("Refused a request: %s", why)
    context.abort(code, why)


def _group(pool: Pool) -> wire.NodeGroup:
    name = pool.config.id
    return wire.NodeGroup(id=name, minSize=pool.min_size, maxSize=pool.offered_size, debug=name)


def _instance(member: Member) -> wire.Instance:
    status = wire.InstanceStatus(instanceState="instanceCreating" if is_upcoming(member) else "instanceRunning")
    if member.record.failed_wake and not member.node.ready:
        error = wire.InstanceErrorInfo(
            errorCode="WakeFailed", errorMessage=member.record.problem, instanceErrorClass=_OUT_OF_RESOURCES
        )
        status.errorInfo.CopyFrom(error)
    return wire.Instance(id=member.instance_id, status=status)


def _options(defaults: wire.NodeGroupAutoscalingOptions, unneeded_seconds: float) -> wire.NodeGroupAutoscalingOptions:
    """Our answer replaces all of Cluster Autoscaler's defaults, and a missing duration crashes older clients.

    So fill both sets of fields.
    """
    options = wire.NodeGroupAutoscalingOptions()
    options.CopyFrom(defaults)
    options.scaleDownUnneededDuration.FromNanoseconds(round(unneeded_seconds * 1e9))
    for old, new in (
        (options.scaleDownUnneededTime, options.scaleDownUnneededDuration),
        (options.scaleDownUnreadyTime, options.scaleDownUnreadyDuration),
        (options.MaxNodeProvisionTime, options.MaxNodeProvisionDuration),
    ):
        old.nanoseconds = new.ToNanoseconds() or old.nanoseconds
        new.FromNanoseconds(old.nanoseconds)
    return options
