//! What Foldwork uses of `cuda.h` and `cudaGL.h`. A device is a `c_int`, and an address on one a `u64`.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::{Handle, functions};

/// The driver's own name comes first. The toolkit's stub has the other.
pub const FILES: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };

pub mod code {
    pub const INVALID_VALUE: i32 = 1;
    pub const OUT_OF_MEMORY: i32 = 2;
    pub const NOT_INITIALIZED: i32 = 3;
    pub const STUB_LIBRARY: i32 = 34;
    pub const CALL_REQUIRES_NEWER_DRIVER: i32 = 36;
    pub const DEVICE_UNAVAILABLE: i32 = 46;
    pub const NO_DEVICE: i32 = 100;
    pub const NOT_READY: i32 = 600;
    pub const LAUNCH_TIMEOUT: i32 = 702;
    pub const SYSTEM_NOT_READY: i32 = 802;
    pub const SYSTEM_DRIVER_MISMATCH: i32 = 803;
    pub const COMPAT_NOT_SUPPORTED_ON_DEVICE: i32 = 804;
    /// Those after which every call in the context fails: memory that is corrupt, a kernel that has crashed, and a lost server.
    pub const FATAL: [i32; 15] = [214, 220, 226, 700, LAUNCH_TIMEOUT, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911];
}

pub mod attribute {
    pub const MULTIPROCESSOR_COUNT: i32 = 16;
    pub const KERNEL_EXEC_TIMEOUT: i32 = 17;
    pub const COMPUTE_CAPABILITY: [i32; 2] = [75, 76];
    pub const POINTER_DEVICE_ORDINAL: i32 = 9;
    pub const POINTER_RANGE_START: i32 = 11;
    pub const POINTER_RANGE_SIZE: i32 = 12;
    pub const FUNCTION_MAX_THREADS: i32 = 0;
}

pub mod jit {
    pub const ERROR_LOG_BUFFER: i32 = 5;
    pub const ERROR_LOG_BUFFER_SIZE: i32 = 6;
    pub const OPTIMIZATION_LEVEL: i32 = 7;
    pub const INPUT_CUBIN: i32 = 0;
}

pub const STREAM_NON_BLOCKING: c_uint = 1;
pub const EVENT_DISABLE_TIMING: c_uint = 2;
pub const MEMORY_TYPE_DEVICE: c_int = 2;

/// `CUlaunchAttribute`, whose value is the first word of a union.
#[repr(C)]
pub struct LaunchAttribute(c_uint, [u64; 8]);

/// Programmatic stream serialization: a kernel starts once the threads of the last have ended, without a wait for their stores.
pub const EARLY_START: LaunchAttribute = LaunchAttribute(6, [1, 0, 0, 0, 0, 0, 0, 0]);
/// The same as a `CUgraphEdgeData`: a programmatic dependency, from the programmatic port.
pub const EARLY_EDGE: [u8; 8] = [1, 0, 1, 0, 0, 0, 0, 0];

/// `CUlaunchConfig`
#[repr(C)]
pub struct LaunchConfig {
    pub groups: [c_uint; 3],
    pub threads: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub count: c_uint,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`
#[repr(C)]
#[derive(Default)]
pub struct KernelNode {
    pub function: Handle,
    pub groups: [c_uint; 3],
    pub threads: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub arguments: *mut Handle,
    pub extra: *mut Handle,
    pub kernel: Handle,
    pub context: Handle,
}

/// `CUDA_MEMSET_NODE_PARAMS`
#[repr(C)]
pub struct FillNode {
    pub to: u64,
    pub pitch: usize,
    pub value: c_uint,
    pub element_bytes: c_uint,
    pub width: usize,
    pub height: usize,
}

/// The source or the destination of a [`CopyNode`].
#[repr(C)]
#[derive(Default)]
pub struct CopyEnd {
    pub corner: [usize; 3],
    pub level: usize,
    pub memory_type: c_int,
    pub host: Handle,
    pub address: u64,
    pub array: Handle,
    pub reserved: Handle,
    pub pitch: usize,
    pub height: usize,
}

/// `CUDA_MEMCPY3D`
#[repr(C)]
pub struct CopyNode {
    pub from: CopyEnd,
    pub to: CopyEnd,
    pub extent: [usize; 3],
}

functions! {
    Driver, missing = code::CALL_REQUIRES_NEWER_DRIVER;
    fn cuInit(flags: c_uint);
    fn cuGetErrorName(code: c_int, name: *mut *const c_char);
    fn cuDriverGetVersion(version: *mut c_int);

    fn cuDeviceGetCount(count: *mut c_int);
    fn cuDeviceGet(device: *mut c_int, ordinal: c_int);
    fn cuDeviceGetName(name: *mut u8, room: c_int, device: c_int);
    fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: c_int);
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: c_int);
    fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    fn cuDevicePrimaryCtxRelease_v2(device: c_int);
    fn cuCtxGetCurrent(context: *mut Handle);
    fn cuCtxSetCurrent(context: Handle);

    fn cuStreamCreate(stream: *mut Handle, flags: c_uint);
    fn cuStreamDestroy_v2(stream: Handle);
    fn cuStreamQuery(stream: Handle);
    fn cuStreamSynchronize(stream: Handle);
    fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint);
    fn cuEventCreate(event: *mut Handle, flags: c_uint);
    fn cuEventRecord(event: Handle, stream: Handle);
    fn cuEventDestroy_v2(event: Handle);

    fn cuMemAlloc_v2(address: *mut u64, bytes: usize);
    fn cuMemFree_v2(address: u64);
    fn cuMemHostAlloc(start: *mut *mut u8, bytes: usize, flags: c_uint);
    fn cuMemFreeHost(start: *mut u8);
    fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize, stream: Handle);
    fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, bytes: usize, stream: Handle);
    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle);
    fn cuMemsetD32Async(to: u64, value: c_uint, words: usize, stream: Handle);
    fn cuPointerGetAttribute(value: *mut u64, attribute: c_int, address: u64);

    fn cuModuleLoadDataEx(module: *mut Handle, image: *const u8, count: c_uint, options: *mut c_int, values: *mut Handle);
    fn cuModuleUnload(module: Handle);
    fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    fn cuFuncGetAttribute(value: *mut c_int, attribute: c_int, function: Handle);
    fn cuFuncGetParamInfo(function: Handle, position: usize, offset: *mut usize, bytes: *mut usize);
    fn cuLaunchKernel(
        function: Handle, groups_x: c_uint, groups_y: c_uint, groups_z: c_uint, threads_x: c_uint, threads_y: c_uint,
        threads_z: c_uint, shared_bytes: c_uint, stream: Handle, arguments: *mut Handle, extra: *mut Handle,
    );
    fn cuLaunchKernelEx(config: *const LaunchConfig, function: Handle, arguments: *mut Handle, extra: *mut Handle);

    fn cuLinkCreate_v2(count: c_uint, options: *mut c_int, values: *mut Handle, state: *mut Handle);
    fn cuLinkAddData_v2(
        state: Handle, kind: c_int, object: *mut u8, bytes: usize, name: *const c_char, count: c_uint, options: *mut c_int,
        values: *mut Handle,
    );
    fn cuLinkComplete(state: Handle, image: *mut *mut c_void, bytes: *mut usize);
    fn cuLinkDestroy(state: Handle);

    fn cuGraphCreate(graph: *mut Handle, flags: c_uint);
    fn cuGraphDestroy(graph: Handle);
    fn cuGraphAddKernelNode_v2(node: *mut Handle, graph: Handle, after: *const Handle, count: usize, what: *const KernelNode);
    fn cuGraphAddMemcpyNode(
        node: *mut Handle, graph: Handle, after: *const Handle, count: usize, what: *const CopyNode, context: Handle,
    );
    fn cuGraphAddMemsetNode(
        node: *mut Handle, graph: Handle, after: *const Handle, count: usize, what: *const FillNode, context: Handle,
    );
    fn cuGraphAddDependencies_v2(graph: Handle, from: *const Handle, to: *const Handle, how: *const [u8; 8], count: usize);
    fn cuGraphInstantiateWithFlags(ready: *mut Handle, graph: Handle, flags: u64);
    fn cuGraphLaunch(ready: Handle, stream: Handle);
    fn cuGraphExecDestroy(ready: Handle);

    fn cuGraphicsGLRegisterBuffer(resource: *mut Handle, buffer: c_uint, flags: c_uint);
    fn cuGraphicsUnregisterResource(resource: Handle);
    fn cuGraphicsMapResources(count: c_uint, resources: *mut Handle, stream: Handle);
    fn cuGraphicsUnmapResources(count: c_uint, resources: *mut Handle, stream: Handle);
    fn cuGraphicsResourceGetMappedPointer_v2(address: *mut u64, bytes: *mut usize, resource: Handle);
}

impl Driver {
    /// Whether it can start a kernel early, alone and in a graph, as it can from CUDA 12.3 on.
    pub fn has_early_starts(&self) -> bool {
        self.cuLaunchKernelEx.is_some() && self.cuGraphAddDependencies_v2.is_some()
    }
}
