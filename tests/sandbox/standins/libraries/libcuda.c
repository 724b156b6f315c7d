/* Stand-in CUDA driver API, over what boot.py wrote to /run/sandbox/driver: the loaded module's version,
 * then a line for each working GPU. DRIVER_VERSION and CUDA_VERSION come from the compiler's command line. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ptx.h"

#define ERRORS(X) \
    X(INVALID_VALUE, 1) X(OUT_OF_MEMORY, 2) X(NOT_INITIALIZED, 3) X(NO_DEVICE, 100) X(INVALID_DEVICE, 101) \
    X(INVALID_CONTEXT, 201) X(INVALID_PTX, 218) X(INVALID_HANDLE, 400) X(NOT_FOUND, 500) \
    X(ILLEGAL_ADDRESS, 700) X(LAUNCH_FAILED, 719) X(SYSTEM_NOT_READY, 802) X(SYSTEM_DRIVER_MISMATCH, 803)
#define AS_CONSTANT(name, number) name = number,
#define AS_CASE(name, number) case number: *text = "CUDA_ERROR_" #name; return SUCCESS;
enum { SUCCESS, ERRORS(AS_CONSTANT) };

#define FAULTS "/var/lib/sandbox/faults/"
#define FABRIC_MANAGER "/run/nvidia-fabricmanager/nv-fabricmanager.pid"
#define NEED_DEVICE(index) \
    if (!device_count) return NOT_INITIALIZED; \
    if ((index) < 0 || (index) >= device_count) return INVALID_DEVICE
/* As on a real GPU, a kernel's failure surfaces in later calls, until the context is destroyed. */
#define NEED_CONTEXT() \
    if (!device_count) return NOT_INITIALIZED; \
    if (!current) return INVALID_CONTEXT; \
    if (current->error) return current->error

enum { MAX_DEVICES = 16, MAX_ALLOCATIONS = 256, MAX_THREADS = 1024 };
typedef struct { int major, minor, processors; size_t mebibytes; char bus_id[16], name[64]; } Device;
typedef struct { char *bytes; size_t size; } Allocation;
typedef struct Context {
    Device *device;
    int error;
    Allocation allocations[MAX_ALLOCATIONS];
    struct Context *previous;
} Context;

static Device devices[MAX_DEVICES];
static int device_count;
static Context *current;

/* A device address is an allocation's number and an offset, so it is never a usable host pointer. */
enum { OFFSET_BITS = 40 };

static void *device_memory(uint64_t address, size_t size) {
    uint64_t index = (address >> OFFSET_BITS) - 1, offset = address & ((1ULL << OFFSET_BITS) - 1);
    if (index >= MAX_ALLOCATIONS) return NULL;
    Allocation *allocation = &current->allocations[index];
    return allocation->bytes && offset + size <= allocation->size ? allocation->bytes + offset : NULL;
}

static void choose_visible(const Device *all, int count) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (!list) {
        memcpy(devices, all, count * sizeof *all);
        device_count = count;
        return;
    }
    for (char *end; device_count < count; list = end + (*end == ',')) {
        long index = strtol(list, &end, 10);
        if (end == list || index < 0 || index >= count) return;
        devices[device_count++] = all[index];
    }
}

int cuInit(unsigned flags) {
    if (flags) return INVALID_VALUE;
    if (device_count) return SUCCESS;
    FILE *file = fopen("/run/sandbox/driver", "r");
    if (!file) return NO_DEVICE;
    char loaded[32];
    Device all[MAX_DEVICES], *next = all;
    bool matches = fscanf(file, "%31s", loaded) == 1 && !strcmp(loaded, DRIVER_VERSION);
    while (next < all + MAX_DEVICES &&
           fscanf(file, "%d %d %d %zu %15s %63[^\n]", &next->major, &next->minor, &next->processors,
                  &next->mebibytes, next->bus_id, next->name) == 6)
        next++;
    fclose(file);
    if (!matches) return SYSTEM_DRIVER_MISMATCH;
    if (access("/run/sandbox/nvswitch", F_OK) == 0 && access(FABRIC_MANAGER, F_OK) != 0) return SYSTEM_NOT_READY;
    choose_visible(all, next - all);
    return device_count ? SUCCESS : NO_DEVICE;
}

int cuDriverGetVersion(int *version) {
    *version = atoi(CUDA_VERSION);
    return SUCCESS;
}

int cuGetErrorName(int error, const char **text) {
    switch (error) {
    case SUCCESS: *text = "CUDA_SUCCESS"; return SUCCESS;
    ERRORS(AS_CASE)
    default: *text = NULL; return INVALID_VALUE;
    }
}

int cuDeviceGetCount(int *count) {
    NEED_DEVICE(0);
    *count = device_count;
    return SUCCESS;
}

int cuDeviceGet(int *device, int index) {
    NEED_DEVICE(index);
    *device = index;
    return SUCCESS;
}

int cuDeviceGetName(char *name, int size, int device) {
    NEED_DEVICE(device);
    snprintf(name, size, "%s", devices[device].name);
    return SUCCESS;
}

int cuDeviceGetPCIBusId(char *bus_id, int size, int device) {
    NEED_DEVICE(device);
    snprintf(bus_id, size, "0000:%02lX:00.0", strtoul(devices[device].bus_id + 5, NULL, 16));
    return SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    NEED_DEVICE(device);
    switch (attribute) {
    case 16: *value = devices[device].processors; return SUCCESS;
    case 20: *value = 0; return SUCCESS; /* compute mode: default */
    case 75: *value = devices[device].major; return SUCCESS;
    case 76: *value = devices[device].minor; return SUCCESS;
    default: return INVALID_VALUE;
    }
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    NEED_DEVICE(device);
    *bytes = devices[device].mebibytes << 20;
    return SUCCESS;
}

int cuCtxCreate_v2(Context **context, unsigned flags, int device) {
    NEED_DEVICE(device);
    *context = calloc(1, sizeof **context);
    (*context)->device = &devices[device];
    (*context)->previous = current;
    current = *context;
    return SUCCESS;
}

int cuCtxDestroy_v2(Context *context) {
    Context **link = &current;
    while (*link && *link != context) link = &(*link)->previous;
    if (!*link) return INVALID_CONTEXT;
    *link = context->previous;
    for (int i = 0; i < MAX_ALLOCATIONS; i++) free(context->allocations[i].bytes);
    free(context);
    return SUCCESS;
}

int cuCtxSynchronize(void) {
    NEED_CONTEXT();
    return SUCCESS;
}

int cuMemAlloc_v2(uint64_t *address, size_t size) {
    NEED_CONTEXT();
    if (!size) return INVALID_VALUE;
    uint64_t index = 0;
    while (index < MAX_ALLOCATIONS && current->allocations[index].bytes) index++;
    if (index == MAX_ALLOCATIONS || size > current->device->mebibytes << 20) return OUT_OF_MEMORY;
    current->allocations[index] = (Allocation){calloc(1, size), size};
    *address = (index + 1) << OFFSET_BITS;
    return current->allocations[index].bytes ? SUCCESS : OUT_OF_MEMORY;
}

int cuMemFree_v2(uint64_t address) {
    NEED_CONTEXT();
    if (address % (1ULL << OFFSET_BITS) || !device_memory(address, 1)) return INVALID_VALUE;
    Allocation *allocation = &current->allocations[(address >> OFFSET_BITS) - 1];
    free(allocation->bytes);
    allocation->bytes = NULL;
    return SUCCESS;
}

int cuMemAllocHost_v2(void **pointer, size_t size) {
    NEED_CONTEXT();
    return (*pointer = calloc(1, size)) ? SUCCESS : OUT_OF_MEMORY;
}

int cuMemFreeHost(void *pointer) {
    free(pointer);
    return SUCCESS;
}

int cuMemcpyHtoD_v2(uint64_t target, const void *source, size_t size) {
    NEED_CONTEXT();
    if (!device_memory(target, size)) return INVALID_VALUE;
    memcpy(device_memory(target, size), source, size);
    return SUCCESS;
}

int cuMemcpyDtoH_v2(void *target, uint64_t source, size_t size) {
    NEED_CONTEXT();
    if (!device_memory(source, size)) return INVALID_VALUE;
    memcpy(target, device_memory(source, size), size);
    return SUCCESS;
}

int cuModuleLoadData(Kernel **module, const char *image) {
    NEED_CONTEXT();
    Kernel *kernel = ptx_parse(image);
    if (!kernel || ptx_target(kernel) > current->device->major * 10 + current->device->minor) {
        free(kernel);
        return INVALID_PTX;
    }
    *module = kernel;
    return SUCCESS;
}

int cuModuleGetFunction(Kernel **function, Kernel *module, const char *name) {
    NEED_CONTEXT();
    if (!module) return INVALID_HANDLE;
    if (strcmp(name, ptx_name(module))) return NOT_FOUND;
    *function = module;
    return SUCCESS;
}

int cuModuleUnload(Kernel *module) {
    NEED_CONTEXT();
    free(module);
    return SUCCESS;
}

int cuLaunchKernel(Kernel *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **parameters,
                   void **extra) {
    NEED_CONTEXT();
    if (!function) return INVALID_HANDLE;
    uint64_t threads = (uint64_t)block_x * block_y * block_z;
    if (!grid_x || !grid_y || !grid_z || !threads || threads > MAX_THREADS || !parameters) return INVALID_VALUE;
    uint32_t flip = access(FAULTS "wrong-result", F_OK) == 0;
    if (access(FAULTS "launch-fails", F_OK) == 0)
        current->error = LAUNCH_FAILED;
    else if (!ptx_run(function, grid_x, block_x, parameters, device_memory, flip))
        current->error = ILLEGAL_ADDRESS;
    return SUCCESS;
}
