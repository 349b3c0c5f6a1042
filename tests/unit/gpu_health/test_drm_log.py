import pytest

from ansible_collections.metalwake.k8s.services.gpu_health import drm_log
from ansible_collections.metalwake.k8s.services.gpu_health.drm_log import interpret

AT = "0000:03:00.0"


@pytest.mark.parametrize(
    ("driver", "message", "meaning"),
    [
        ("i915", "[drm] GPU HANG: ecode 12:4:00000001, in ffmpeg [77]", drm_log.HANG),
        ("i915", "[drm] Resetting vcs0 for preemption time out", drm_log.HANG),
        ("i915", "[drm] GT0: Resetting chip for stopped heartbeat on rcs0", drm_log.HANG),
        ("i915", "[drm] *ERROR* GT0: GUC: Engine reset failed on 0:0 (rcs0) because 0x00000000", None),
        ("i915", "[drm] *ERROR* rcs0 reset request timed out: {request: 00000001}", None),
        ("i915", "[drm] *ERROR* Failed to reset chip", drm_log.RESET_FAILED),
        ("i915", "[drm] *ERROR* GT1: Failed to initialise HW following reset (-5)", drm_log.RESET_FAILED),
        (
            "i915",
            "[drm:add_taint_for_CI [i915]] CI tainted:0x9 by intel_gt_reset+0x2c0/0x3a0 [i915]",
            drm_log.RESET_FAILED,
        ),
        ("i915", "[drm] *ERROR* GT0: Failed to initialize GPU, declaring it wedged!", drm_log.WEDGED),
        ("i915", "[drm] Found alderlake_s (device ID 4680) integrated display version 12.00", drm_log.BOUND_AGAIN),
        ("i915", "Refused to change power state from D0 to D3hot", None),
        ("xe", "[drm] GT0: Engine reset: engine_class=ccs, logical_mask: 0x1, guc_id=2", drm_log.HANG),
        ("xe", "[drm] Tile0: GT1: Timedout job: seqno=7, lrc_seqno=7, guc_id=2 in ffmpeg [77]", drm_log.HANG),
        ("xe", "[drm] *ERROR* Tile0: GT0: GuC engine reset request failed on 0:0 because 0x00000000", None),
        ("xe", "[drm] *ERROR* Tile0: GT0: reset failed (-ETIMEDOUT)", drm_log.RESET_FAILED),
        ("xe", rf"[drm] *ERROR* CRITICAL: Xe has declared device {AT} as wedged.\x0aIOCTLs are", drm_log.WEDGED),
        ("xe", "[drm] device wedged, needs recovery", drm_log.WEDGED),
        ("xe", "Unable to change power state from D3cold to D0, device inaccessible", drm_log.LOST),
        ("amdgpu", "amdgpu: ring gfx_0.0.0 timeout, signaled seq=5, emitted seq=7", drm_log.HANG),
        ("amdgpu", "GPU reset begin!. Source:  1", drm_log.RESET_BEGAN),
        ("amdgpu", "amdgpu: Ring gfx_0.0.0 reset failed", None),
        ("amdgpu", "amdgpu: GPU reset succeeded, trying to resume", None),
        ("amdgpu", "amdgpu: GPU reset(3) succeeded!", drm_log.RESET_WORKED),
        ("amdgpu", "[drm] device wedged, but recovered through reset", drm_log.HANG),
        ("amdgpu", "[drm] device wedged, but no recovery needed", drm_log.HANG),
        ("amdgpu", "amdgpu: GPU reset(3) failed", drm_log.RESET_FAILED),
        ("amdgpu", "amdgpu: GPU reset end with ret = -110", drm_log.RESET_FAILED),
        ("amdgpu", "amdgpu: GPU reset end with ret = -11", None),
        ("amdgpu", "GPU Recovery Failed: -19", drm_log.RESET_FAILED),
        ("amdgpu", "amdgpu: device lost from bus!", drm_log.LOST),
        ("amdgpu", "can't change power state from D3hot to D0 (config space inaccessible)", drm_log.LOST),
        ("amdgpu", "{4}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!", drm_log.UNCORRECTABLE),
        ("amdgpu", "amdgpu: 2 uncorrectable hardware errors detected in umc block", drm_log.UNCORRECTABLE),
        (
            "amdgpu",
            "{4}socket: 1, die: 0, 1 new uncorrectable hardware errors detected in gfx block",
            drm_log.UNCORRECTABLE,
        ),
        ("amdgpu", "{4}socket: 1, die: 0, 0 new uncorrectable hardware errors detected in gfx block", None),
        ("amdgpu", "amdgpu: 2 correctable hardware errors detected in umc block", None),
        ("amdgpu", "amdgpu: Saved bad pages 130 reaches threshold value 128", drm_log.WORN_OUT),
        ("amdgpu", "amdgpu:  Process GPU reset(1) failed pid 77 thread x pid 78", None),
        ("ast", "[drm] device wedged, needs recovery", None),
        ("vfio-pci", "Unable to change power state from D3cold to D0, device inaccessible", None),
    ],
)
def test_what_a_line_means(driver, message, meaning):
    vendor = "amd" if driver == "amdgpu" else "intel"
    assert interpret(f"{driver} {AT}: {message}") == (meaning and (vendor, AT, meaning))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout, but soft recovered", ("amd", "", drm_log.HANG)),
        (f"[drm] Initialized amdgpu 3.57.0 20150101 for {AT} on minor 1", ("amd", AT, drm_log.BOUND_AGAIN)),
        (f"[drm] Initialized i915 1.6.0 for {AT} on minor 1", None),
        (f"audit: comm=xe {AT}: [drm] device wedged, needs recovery", None),
    ],
)
def test_lines_that_do_not_begin_with_a_device(text, expected):
    assert interpret(text) == expected
