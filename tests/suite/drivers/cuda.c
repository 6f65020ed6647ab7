/* NVIDIA's driver, NVRTC and cuBLAS in one library. Memory is the host's, and kernels do nothing.
 *
 * A copy of it is of the CUDA that its file's name ends in, or else of CUDA 11. In a folder `stubs` it is the toolkit's stub.
 *
 *   MOCK_DRIVER    The driver's major version, 13 by default.
 *   MOCK_CARD      The compute capability, 90 by default.
 *   MOCK_GPUS      Their number, 1 by default. Each has 1 GiB more than the last.
 *   MOCK_START     The code of `cuInit`.
 *   MOCK_BUSY      The GPU that another process has to itself.
 *   MOCK_WATCHDOG  Whether there is one.
 *   MOCK_CRASH     The code of every call after the first launch.
 *   MOCK_ANCIENT   The NVRTC whose file has this version is of CUDA 11.
 *   MOCK_NO_BLAS   A cuBLAS of this version or later does not start.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int crash, contexts, retains, most_groups, groups, products, current, early_starts;

/* The contexts that are held, and that ever were. The groups of the largest launch, and of all. The calls of cuBLAS.
 * The current context, which is its GPU's number plus one. The launches that could start early. */
int mock_count(int which) { return (int[]){contexts, retains, most_groups, groups, products, current, early_starts}[which]; }

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

static const char *own_file(void) {
    Dl_info info;
    dladdr(&crash, &info);
    return info.dli_fname;
}

static int own_version(void) {
    int version = atoi(strrchr(own_file(), '.') + 1);
    return version ? version : 11;
}

#define DOES(function, parameters, ...) int function parameters { if (!crash) { __VA_ARGS__; } return crash; }
#define MAKES(function) DOES(function, (void **handle), *handle = &crash)

int cuInit(void) { return strstr(own_file(), "stubs") ? 34 : setting("MOCK_START", 0); }
int cuGetErrorName(int code, char **name) { return asprintf(name, "CUDA_ERROR_%d", code) < 0; }
DOES(cuDriverGetVersion, (int *version), *version = 1000 * setting("MOCK_DRIVER", 13) + 40)
DOES(cuDeviceGetCount, (int *count), *count = setting("MOCK_GPUS", 1))
DOES(cuDeviceGet, (int *device, int ordinal), *device = ordinal)
DOES(cuDeviceGetName, (char *name, int room), strncpy(name, "Mock", room))
DOES(cuDeviceTotalMem_v2, (size_t *bytes, int device), *bytes = (device + 1ul) << 30)

int cuDeviceGetAttribute(int *value, int attribute) {
    int card = setting("MOCK_CARD", 90);
    *value = attribute == 75 ? card / 10 : attribute == 76 ? card % 10 : attribute == 17 ? setting("MOCK_WATCHDOG", 0) : 4;
    return 0;
}

int cuDevicePrimaryCtxRetain(intptr_t *context, int device) {
    if (device == setting("MOCK_BUSY", -1)) return 46;
    contexts++, retains++, *context = device + 1;
    return 0;
}

DOES(cuDevicePrimaryCtxRelease_v2, (), contexts--)
int cuCtxSetCurrent(intptr_t context) { return current = context, 0; }
int cuCtxGetCurrent(intptr_t *context) { return *context = current, 0; }
MAKES(cuStreamCreate) MAKES(cuModuleLoadDataEx) MAKES(cuModuleGetFunction)
DOES(cuStreamDestroy_v2, ()) DOES(cuStreamQuery, ()) DOES(cuStreamSynchronize, ()) DOES(cuModuleUnload, ()) DOES(cuMemsetD32Async, ())
DOES(cuMemAlloc_v2, (void **start, size_t bytes), *start = calloc(bytes, 1))
DOES(cuMemHostAlloc, (void **start, size_t bytes), *start = calloc(bytes, 1))
DOES(cuMemFree_v2, (void *start), free(start))
DOES(cuMemFreeHost, (void *start), free(start))
DOES(cuMemcpyHtoDAsync_v2, (void *to, void *from, size_t bytes), memcpy(to, from, bytes))
DOES(cuMemcpyDtoHAsync_v2, (void *to, void *from, size_t bytes), memcpy(to, from, bytes))

int cuLaunchKernel(void *function, int count) {
    int before = crash;
    groups += count, most_groups = count > most_groups ? count : most_groups, crash = setting("MOCK_CRASH", 0);
    return before;
}

int cuLaunchKernelEx(int *config, void *function) { return early_starts++, cuLaunchKernel(function, config[0]); }
DOES(cuGraphAddDependencies_v2, ())

static int nvrtc_version(void) { return own_version() == setting("MOCK_ANCIENT", 0) ? 11 : own_version(); }

DOES(nvrtcVersion, (int *major, int *minor), *major = nvrtc_version(), *minor = 1)
DOES(nvrtcGetNumSupportedArchs, (int *count), *count = nvrtc_version() > 12 ? 2 : 4)
DOES(nvrtcGetSupportedArchs, (int *known), memcpy(known, (int[]){75, 90, 50, 61}, nvrtc_version() > 12 ? 8 : 16))
MAKES(nvrtcCreateProgram) DOES(nvrtcCompileProgram, ()) DOES(nvrtcDestroyProgram, ()) DOES(nvrtcGetCUBIN, ())
DOES(nvrtcGetCUBINSize, (void *program, size_t *bytes), *bytes = 1)

int cublasCreate_v2(void) { return own_version() >= setting("MOCK_NO_BLAS", 99); }
DOES(cublasSetStream_v2, ()) DOES(cublasDgemmStridedBatched_64, (), products++)
