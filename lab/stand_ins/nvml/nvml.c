/* A stand-in for libnvidia-ml.so.1: the calls that Metalwake makes, answered from a scenario file.
 * Built with OLD_DRIVER, it lacks the symbols that a driver of the 470 series lacks. */
#include <time.h>

#include "scenario.h"

typedef unsigned long long u64;
/* A handle points at the prefix of the device's keys: "gpu0", or "gpu0.mig1". */
typedef const char *Device;

enum { MAX_GPUS = 32, MIG_SLOTS = 7 };
static char prefixes[MAX_GPUS][1 + MIG_SLOTS][16];

#define TRY(call) do { int error = (call); if (error) return error; } while (0)

static int gpu_index(Device device) { return atoi(device + strlen("gpu")); }

/* A value of "!4" makes the call fail with error 4. */
static int text(Device device, const char *key, const char **value) {
    TRY(misbehave("driver"));
    TRY(misbehave(prefixes[gpu_index(device)][0]));
    if (!(*value = lookup("%s.%s", device, key))) return NOT_SUPPORTED;
    return **value == '!' ? atoi(*value + 1) : OK;
}

static int string(Device device, const char *key, char *out, unsigned size) {
    const char *value;
    TRY(text(device, key, &value));
    snprintf(out, size, "%s", value);
    return OK;
}

static int wide(Device device, const char *key, u64 *out) {
    const char *value;
    TRY(text(device, key, &value));
    *out = strtoull(value, NULL, 10);
    return OK;
}

static int narrow(Device device, const char *key, unsigned *out) {
    u64 value;
    TRY(wide(device, key, &value));
    *out = value;
    return OK;
}

/* Driver */

int nvmlInitWithFlags(unsigned flags) { return misbehave("driver"); }
int nvmlInit_v2(void) { return misbehave("driver"); }
const char *nvmlErrorString(int code) { return "Stand-in error"; }

int nvmlShutdown(void) {
    usleep(1000 * setting("driver", "shutdown_milliseconds"));
    const char *witness = lookup("driver.shutdown_witness");
    if (witness) close(open(witness, O_CREAT | O_WRONLY, 0644));
    return OK;
}

int nvmlSystemGetDriverVersion(char *out, unsigned size) {
    TRY(misbehave("driver"));
    snprintf(out, size, "%s", lookup("driver.version") ?: "");
    return OK;
}

int nvmlDeviceGetCount_v2(unsigned *out) {
    TRY(misbehave("driver"));
    *out = setting("driver", "count");
    return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *out) {
    unsigned count;
    TRY(nvmlDeviceGetCount_v2(&count));
    if (index >= count || index >= MAX_GPUS) return INVALID_ARGUMENT;
    sprintf(prefixes[index][0], "gpu%u", index);
    *out = prefixes[index][0];
    return misbehave(*out);
}

/* Plain readings */

#define NARROW(call, key) int nvmlDevice##call(Device device, unsigned *out) { return narrow(device, key, out); }
#define WIDE(call, key) int nvmlDevice##call(Device device, u64 *out) { return wide(device, key, out); }

NARROW(GetPowerUsage, "power_milliwatts")
NARROW(GetEnforcedPowerLimit, "power_limit_milliwatts")
NARROW(GetFanSpeed, "fan_speed")
NARROW(GetEncoderUtilization, "encoder_utilization")
NARROW(GetDecoderUtilization, "decoder_utilization")
NARROW(GetPcieReplayCounter, "pcie_replays")
NARROW(GetCurrPcieLinkGeneration, "pcie_generation")
NARROW(GetCurrPcieLinkWidth, "pcie_width")
NARROW(GetRetiredPagesPendingStatus, "retired_pages_pending")
NARROW(GetPersistenceMode, "persistent")
NARROW(GetMigMode, "mig_enabled")
NARROW(GetGpuInstanceId, "gpu_instance")
NARROW(GetComputeInstanceId, "compute_instance")
WIDE(GetTotalEnergyConsumption, "energy_millijoules")
WIDE(GetCurrentClocksThrottleReasons, "clock_events")

int nvmlDeviceGetUUID(Device device, char *out, unsigned size) { return string(device, "uuid", out, size); }
int nvmlDeviceGetName(Device device, char *out, unsigned size) { return string(device, "name", out, size); }
int nvmlDeviceGetTemperature(Device device, unsigned sensor, unsigned *out) { return narrow(device, "temperature", out); }

struct pci { char legacy_id[16]; unsigned domain, bus, device, device_id, subsystem_id; char id[32]; };
int nvmlDeviceGetPciInfo_v3(Device device, struct pci *out) {
    unsigned function;
    TRY(string(device, "pci_address", out->legacy_id, sizeof out->legacy_id));
    sscanf(out->legacy_id, "%x:%x:%x.%x", &out->domain, &out->bus, &out->device, &function);
    snprintf(out->id, sizeof out->id, "%08X:%02X:%02X.%X", out->domain, out->bus, out->device, function);
    return OK;
}

int nvmlDeviceGetTemperatureThreshold(Device device, unsigned kind, unsigned *out) {
    return narrow(device, kind == 3 ? "temperature_limit" : kind == 2 ? "memory_temperature_limit" : "", out);
}

int nvmlDeviceGetUtilizationRates(Device device, unsigned out[2]) {
    return narrow(device, "utilization", &out[0]) ?: narrow(device, "memory_utilization", &out[1]);
}

int nvmlDeviceGetClockInfo(Device device, unsigned kind, unsigned *out) {
    return narrow(device, kind == 0 ? "graphics_clock_mhz" : kind == 1 ? "sm_clock_mhz" : "memory_clock_mhz", out);
}

struct memory { unsigned version; u64 total, reserved, free, used; };
static int memory(Device device, struct memory *out) {
    TRY(wide(device, "memory_total", &out->total));
    TRY(wide(device, "memory_reserved", &out->reserved));
    TRY(wide(device, "memory_used", &out->used));
    out->free = out->total - out->reserved - out->used;
    return OK;
}

int nvmlDeviceGetMemoryInfo(Device device, struct { u64 total, free, used; } *out) {
    struct memory all;
    TRY(memory(device, &all));
    out->total = all.total, out->free = all.free, out->used = all.used + all.reserved;
    return OK;
}

struct field { unsigned id, scope; long long timestamp, latency; unsigned type, error; u64 value; };
int nvmlDeviceGetFieldValues(Device device, int count, struct field *fields) {
    enum { UNSIGNED_INT = 1, SIGNED_INT = 5 };
    TRY(misbehave("driver") ?: misbehave(device));
    for (struct field *field = fields; field < fields + count; field++) {
        const char *key = field->id == 82 ? "memory_temperature" : field->id == 196 ? "temperature_limit_offset" : "";
#ifndef OLD_DRIVER
        if (field->id == 230) key = "recovery_action";
#endif
        field->type = field->id == 196 ? SIGNED_INT : UNSIGNED_INT;
        field->error = wide(device, key, &field->value);
    }
    return OK;
}

/* Memory and link faults */

int nvmlDeviceGetTotalEccErrors(Device device, unsigned uncorrected, unsigned lifetime, u64 *out) {
    char key[32];
    sprintf(key, "ecc_%scorrected%s", uncorrected ? "un" : "", lifetime ? "_lifetime" : "");
    return wide(device, key, out);
}

int nvmlDeviceGetRemappedRows(Device device, unsigned *correctable, unsigned *uncorrectable, unsigned *pending, unsigned *failed) {
    TRY(narrow(device, "remapped_rows_correctable", correctable));
    TRY(narrow(device, "remapped_rows_uncorrectable", uncorrectable));
    return narrow(device, "remapped_rows_pending", pending) ?: narrow(device, "remapped_rows_failed", failed);
}

int nvmlDeviceGetRetiredPages(Device device, unsigned double_bit, unsigned *count, u64 *addresses) {
    unsigned room = *count;
    TRY(narrow(device, double_bit ? "retired_pages_double_bit" : "retired_pages_single_bit", count));
    return *count > room ? INSUFFICIENT_SIZE : OK;
}

int nvmlDeviceValidateInforom(Device device) {
    enum { CORRUPTED_INFOROM = 14 };
    unsigned corrupt;
    return narrow(device, "inforom_corrupt", &corrupt) ?: corrupt ? CORRUPTED_INFOROM : OK;
}

/* "nvlinks" has one digit a link: 1 is up. */
int nvmlDeviceGetNvLinkState(Device device, unsigned link, unsigned *out) {
    const char *links;
    TRY(text(device, "nvlinks", &links));
    if (link >= strlen(links)) return INVALID_ARGUMENT;
    *out = links[link] == '1';
    return OK;
}

int nvmlDeviceGetNvLinkErrorCounter(Device device, unsigned link, unsigned kind, u64 *out) {
    return wide(device, kind == 0 ? "nvlink_replay_errors" : kind == 1 ? "nvlink_recovery_errors" : "nvlink_crc_errors", out);
}

/* Processes: "pid:bytes pid:bytes", where -1 bytes is NVML's "not available", or "none". */

struct process { unsigned pid; u64 memory; unsigned gpu_instance, compute_instance; };
static int processes(Device device, const char *key, unsigned *count, struct process *out) {
    const char *list;
    TRY(text(device, key, &list));
    unsigned room = *count;
    struct process next = {.gpu_instance = -1, .compute_instance = -1};
    *count = 0;
    for (int length; sscanf(list, "%u:%llu%n", &next.pid, &next.memory, &length) == 2; list += length, ++*count)
        if (*count < room) out[*count] = next;
    return *count > room ? INSUFFICIENT_SIZE : OK;
}

#define PROCESSES(call, key) \
    int nvmlDevice##call(Device device, unsigned *count, struct process *out) { return processes(device, key, count, out); }

PROCESSES(GetComputeRunningProcesses_v2, "processes")
PROCESSES(GetGraphicsRunningProcesses_v2, "graphics_processes")
PROCESSES(GetMPSComputeRunningProcesses_v2, "mps_processes")

/* MIG */

int nvmlDeviceGetMaxMigDeviceCount(Device device, unsigned *out) {
    *out = MIG_SLOTS;
    return misbehave(device);
}

int nvmlDeviceGetMigDeviceHandleByIndex(Device device, unsigned slot, Device *out) {
    if (slot >= MIG_SLOTS) return INVALID_ARGUMENT;
    if (!lookup("%s.mig%u.uuid", device, slot)) return NOT_FOUND;
    char *prefix = prefixes[gpu_index(device)][1 + slot];
    sprintf(prefix, "gpu%hhu.mig%u", gpu_index(device), slot);
    *out = prefix;
    return OK;
}

/* Events: each client sees the "xid" lines that were added after it made its set. */

struct event_set { size_t seen; Device devices[MAX_GPUS]; time_t made; int recurred[MAX_GPUS]; };
struct event { Device device; u64 type, data; unsigned gpu_instance, compute_instance; };

/* Counts the "xid" lines, and finds the one at this position. */
static size_t xids(size_t position, const char **found) {
    size_t count = 0;
    for (size_t i = 0; i < line_count; i++)
        if (!strcmp(lines[i].key, "xid") && count++ == position) *found = lines[i].value;
    return count;
}

int nvmlEventSetCreate(struct event_set **out) {
    TRY(misbehave("driver"));
    *out = calloc(1, sizeof **out);
    (*out)->seen = xids(-1, NULL);
    (*out)->made = time(NULL);
    return OK;
}

int nvmlDeviceRegisterEvents(Device device, u64 types, struct event_set *set) {
    TRY(misbehave(device));
    set->devices[gpu_index(device)] = device;
    return OK;
}

int nvmlEventSetWait_v2(struct event_set *set, struct event *out, unsigned milliseconds) {
    enum { STEP = 25, XID_EVENT = 8 };
    for (;;) {
        TRY(misbehave("driver"));
        const char *line = NULL;
        size_t count = xids(set->seen, &line);
        set->seen = line ? set->seen + 1 : count;
        unsigned gpu, code;
        if (line && sscanf(line, "%u %u", &gpu, &code) == 2 && gpu < MAX_GPUS && set->devices[gpu]) {
            *out = (struct event){set->devices[gpu], XID_EVENT, code, -1, -1};
            return OK;
        }
        for (gpu = 0; gpu < MAX_GPUS; gpu++) {
            Device device = set->devices[gpu];
            if (!device || time(NULL) < set->made + setting(device, "recurring_xid_seconds")) continue;
            unsigned told = set->recurred[gpu];
            code = set->recurred[gpu] = setting(device, "recurring_xid");
            if (code && code != told) {
                *out = (struct event){device, XID_EVENT, code, -1, -1};
                return OK;
            }
        }
        if (!milliseconds) return TIMEOUT;
        unsigned step = milliseconds < STEP ? milliseconds : STEP;
        usleep(step * 1000);
        milliseconds -= step;
    }
}

int nvmlEventSetFree(struct event_set *set) {
    free(set);
    return OK;
}

#ifndef OLD_DRIVER
WIDE(GetCurrentClocksEventReasons, "clock_events")
PROCESSES(GetComputeRunningProcesses_v3, "processes")
PROCESSES(GetGraphicsRunningProcesses_v3, "graphics_processes")
PROCESSES(GetMPSComputeRunningProcesses_v3, "mps_processes")

int nvmlDeviceGetMemoryInfo_v2(Device device, struct memory *out) { return memory(device, out); }

int nvmlDeviceGetTemperatureV(Device device, struct { unsigned version, sensor, value; } *out) {
    return narrow(device, "temperature", &out->value);
}

int nvmlDeviceGetMarginTemperature(Device device, struct { unsigned version, value; } *out) {
    return narrow(device, "temperature_margin", &out->value);
}

int nvmlDeviceGetSramEccErrorStatus(Device device, struct { unsigned version; u64 counts[11]; unsigned exceeded; } *out) {
    return narrow(device, "sram_threshold_exceeded", &out->exceeded);
}
#endif
