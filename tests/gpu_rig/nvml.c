/* A stand-in for NVML, with three whole GPUs and a fourth in MIG mode.
 *
 * As with the real driver, a process sees only the GPUs and instances whose device files it has,
 * and they are numbered from 0 among those.
 */
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_FOUND = 6 };
enum { GPUS = 4, INSTANCES = 3, MIG_GPU = 3 };

typedef const struct { const char *file, *uuid, *name; } Device;

#define MODEL "NVIDIA A100-SXM4-40GB"
static Device gpus[GPUS] = {
    {"/dev/nvidia0", "GPU-0", MODEL},
    {"/dev/nvidia1", "GPU-1", MODEL},
    {"/dev/nvidia2", "GPU-2", MODEL},
    {"/dev/nvidia3", "GPU-3", MODEL},
};
static Device instances[INSTANCES] = {
    {"/dev/nvidia-caps/nvidia-cap0", "MIG-0", MODEL " MIG 3g.20gb"},
    {"/dev/nvidia-caps/nvidia-cap1", "MIG-1", MODEL " MIG 1g.5gb"},
    {"/dev/nvidia-caps/nvidia-cap2", "MIG-2", MODEL " MIG 1g.5gb"},
};

static int exists(const char *file) { return access(file, F_OK) == 0; }

/* Under WSL2, one device file stands for every GPU, and there is no MIG. */
static int visible(int gpu) {
    return exists(gpus[gpu].file) || (gpu != MIG_GPU && exists("/dev/dxg"));
}

static int answer(char *buffer, unsigned size, const char *text) {
    strncpy(buffer, text, size);
    return SUCCESS;
}

int nvmlInit(void) { return SUCCESS; }
int nvmlInit_v2(void) { return SUCCESS; }
int nvmlInitWithFlags(unsigned flags) { return SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }

int nvmlSystemGetDriverVersion(char *buffer, unsigned size) {
    return answer(buffer, size, "595.45.04");
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = 0;
    for (int gpu = 0; gpu < GPUS; gpu++) *count += visible(gpu);
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **device) {
    for (int gpu = 0; gpu < GPUS; gpu++) {
        if (visible(gpu) && index-- == 0) {
            *device = &gpus[gpu];
            return SUCCESS;
        }
    }
    return INVALID_ARGUMENT;
}

int nvmlDeviceGetUUID(Device *device, char *buffer, unsigned size) {
    return answer(buffer, size, device->uuid);
}

int nvmlDeviceGetName(Device *device, char *buffer, unsigned size) {
    return answer(buffer, size, device->name);
}

int nvmlDeviceGetCudaComputeCapability(Device *device, int *major, int *minor) {
    *major = 8;
    *minor = 0;
    return SUCCESS;
}

int nvmlDeviceGetMigMode(Device *device, unsigned *current, unsigned *pending) {
    *current = *pending = device == &gpus[MIG_GPU];
    return SUCCESS;
}

int nvmlDeviceGetMaxMigDeviceCount(Device *device, unsigned *count) {
    *count = INSTANCES;
    return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Device *device, unsigned index, Device **instance) {
    if (device != &gpus[MIG_GPU] || index >= INSTANCES || !exists(instances[index].file))
        return NOT_FOUND;
    *instance = &instances[index];
    return SUCCESS;
}
