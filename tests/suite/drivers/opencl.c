/* An OpenCL library that passes each call on to the real loader, but for the quirks that its environment asks for.
 *
 *   MOCK_GPU      Every device is a GPU.
 *   MOCK_LACKS    `f64`, `subnormals` or `division`: every device says that it lacks this.
 *   MOCK_CARD     Every device has NVIDIA's PCI id.
 *   MOCK_NAME     Every device has this name.
 *   MOCK_FAIL     The name of a function. After `mock_arm(n)`, it accepts its nth command, which then fails unrun.
 *   MOCK_ROOM     The bytes that other processes have left. With a buffer beyond them, commands are refused.
 *   MOCK_STUCK    Every release fails.
 *
 * It needs no OpenCL headers. The numbers are those of Khronos's `CL/cl.h`, and each handle is a pointer.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICE_TYPE = 0x1000, VENDOR_ID = 0x1001, SINGLE_FP_CONFIG = 0x101b, NAME = 0x102b, DOUBLE_FP_CONFIG = 0x1032 };
enum { TYPE_GPU = 1 << 2, FP_DENORM = 1 << 0, FP_CORRECTLY_ROUNDED_DIVIDE_SQRT = 1 << 7 };
enum { QUEUE_CONTEXT = 0x1090, MEM_SIZE = 0x1102, ALLOCATION_FAILURE = -4, OUT_OF_RESOURCES = -5 };

int clGetCommandQueueInfo(void *queue, uint32_t what, size_t size, void *value, size_t *length);
int clGetMemObjectInfo(void *buffer, uint32_t what, size_t size, void *value, size_t *length);
void *clCreateUserEvent(void *context, int *status);
int clSetUserEventStatus(void *event, int status);

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static atomic_int countdown;
static atomic_int events;

void mock_arm(int nth) { countdown = nth; }

/* Whether the command that `mock_arm` chose is still to come. */
int mock_is_armed(void) { return countdown > 0; }

/* The events that commands have given out, less those released. */
int mock_events(void) { return events; }

static int is_set_to(const char *variable, const char *value) {
    return getenv(variable) && strcmp(getenv(variable), value) == 0;
}

int clGetDeviceInfo(void *device, uint32_t what, size_t size, void *value, size_t *length) {
    const char *name = getenv("MOCK_NAME");
    if (what == NAME && name) {
        if (length) *length = strlen(name) + 1;
        if (value) strncpy(value, name, size);
        return 0;
    }
    int status = REAL(clGetDeviceInfo)(device, what, size, value, length);
    if (status != 0 || !value) return status;
    uint64_t *flags = value;
    if (what == DEVICE_TYPE && getenv("MOCK_GPU")) *flags = TYPE_GPU;
    if (what == VENDOR_ID && getenv("MOCK_CARD")) *(uint32_t *)value = 0x10de;
    if (what == DOUBLE_FP_CONFIG && is_set_to("MOCK_LACKS", "f64")) *flags = 0;
    if (what == SINGLE_FP_CONFIG && is_set_to("MOCK_LACKS", "subnormals")) *flags &= ~FP_DENORM;
    if (what == SINGLE_FP_CONFIG && is_set_to("MOCK_LACKS", "division")) *flags &= ~FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    return 0;
}

static atomic_long bytes_in_use;

void *clCreateBuffer(void *context, uint64_t flags, size_t size, void *host, int *status) {
    bytes_in_use += size;
    return REAL(clCreateBuffer)(context, flags, size, host, status);
}

static size_t size_of(void *buffer) {
    size_t size;
    clGetMemObjectInfo(buffer, MEM_SIZE, sizeof size, &size, NULL);
    return size;
}

#define RELEASE(function, ...)                                                                                         \
    int function(void *object) {                                                                                       \
        __VA_ARGS__;                                                                                                   \
        return getenv("MOCK_STUCK") ? OUT_OF_RESOURCES : REAL(function)(object);                                       \
    }

RELEASE(clReleaseEvent, events--)
RELEASE(clReleaseMemObject, bytes_in_use -= size_of(object))
RELEASE(clReleaseKernel) RELEASE(clReleaseProgram) RELEASE(clReleaseCommandQueue) RELEASE(clReleaseContext)

/* Whether this command fails. As the specification allows, only its event says so. */
static int fails(const char *function, void *queue, void **event) {
    if (event) events++;
    if (!is_set_to("MOCK_FAIL", function) || atomic_fetch_sub(&countdown, 1) != 1) return 0;
    if (event) {
        void *context;
        clGetCommandQueueInfo(queue, QUEUE_CONTEXT, sizeof context, &context, NULL);
        *event = clCreateUserEvent(context, NULL);
        clSetUserEventStatus(*event, OUT_OF_RESOURCES);
    }
    return 1;
}

#define LIST(...) __VA_ARGS__
#define COMMAND(function, parameters, arguments)                                                                       \
    int function(void *queue, LIST parameters, uint32_t waits, void *wait_list, void **event) {                        \
        if (getenv("MOCK_ROOM") && bytes_in_use > atol(getenv("MOCK_ROOM"))) return ALLOCATION_FAILURE;                \
        return fails(#function, queue, event) ? 0 : REAL(function)(queue, LIST arguments, waits, wait_list, event);    \
    }

COMMAND(clEnqueueNDRangeKernel, (void *kernel, uint32_t axes, size_t *start, size_t *global, size_t *local),
        (kernel, axes, start, global, local))
COMMAND(clEnqueueFillBuffer, (void *buffer, void *pattern, size_t period, size_t start, size_t size),
        (buffer, pattern, period, start, size))
COMMAND(clEnqueueCopyBuffer, (void *from, void *to, size_t from_start, size_t to_start, size_t size),
        (from, to, from_start, to_start, size))
COMMAND(clEnqueueWriteBuffer, (void *buffer, uint32_t blocks, size_t start, size_t size, void *host),
        (buffer, blocks, start, size, host))
COMMAND(clEnqueueReadBuffer, (void *buffer, uint32_t blocks, size_t start, size_t size, void *host),
        (buffer, blocks, start, size, host))
