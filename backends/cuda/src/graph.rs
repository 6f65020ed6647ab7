//! CUDA graphs. Their nodes are added one by one, since capturing the shared stream would catch other threads' work.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys;
use foldwork_core::Result;
use foldwork_gpu::Action;

use crate::Cuda;
use crate::context::{Context, check};

/// Actions that follow one another, ready to launch.
pub struct Graph {
    nodes: sys::CUgraph,
    ready: sys::CUgraphExec,
    context: Arc<Context>,
}

impl Graph {
    /// # Safety
    /// Each action must be sound whenever the graph is launched.
    pub unsafe fn new<'a>(context: &Arc<Context>, actions: impl Iterator<Item = Action<'a, Cuda>>) -> Result<Self> {
        context.enter()?;
        let mut graph = Self { nodes: ptr::null_mut(), ready: ptr::null_mut(), context: context.clone() };
        // SAFETY: the context is current, and `drop` destroys whatever has been made.
        unsafe {
            check("make a graph", sys::cuGraphCreate(&mut graph.nodes, 0).result())?;
            { actions }.try_fold(None, |last, action| graph.add(last, action).map(Some))?;
            check("make a graph", sys::cuGraphInstantiateWithFlags(&mut graph.ready, graph.nodes, 0).result())?;
        }
        Ok(graph)
    }

    /// Adds a node that follows the `last`.
    ///
    /// # Safety
    /// As for [`Self::new`], and the context must be current.
    unsafe fn add(&self, last: Option<sys::CUgraphNode>, action: Action<Cuda>) -> Result<sys::CUgraphNode> {
        let (mut node, graph, context) = (ptr::null_mut(), self.nodes, self.context.handles()[0].cast());
        let (after, count) = (last.as_ref().map_or(ptr::null(), ptr::from_ref), last.iter().len());
        // SAFETY: the ranges are checked, and the driver copies all parameters before it returns.
        let added = unsafe {
            match action {
                Action::Launch { function, groups, threads, buffers, words } => {
                    let args = buffers.iter().map(|buffer| &buffer.pointer).chain(words);
                    let mut args: Vec<*mut c_void> = args.map(|arg| ptr::from_ref(arg).cast_mut().cast()).collect();
                    let params = sys::CUDA_KERNEL_NODE_PARAMS {
                        func: function.handle,
                        gridDimX: groups as u32,
                        gridDimY: 1,
                        gridDimZ: 1,
                        blockDimX: threads,
                        blockDimY: 1,
                        blockDimZ: 1,
                        sharedMemBytes: 0,
                        kernelParams: args.as_mut_ptr(),
                        extra: ptr::null_mut(),
                        kern: ptr::null_mut(),
                        ctx: ptr::null_mut(),
                    };
                    sys::cuGraphAddKernelNode_v2(&mut node, graph, after, count, &params)
                }
                Action::Copy { from, to, bytes } => {
                    let params = linear_copy(from.range(0, bytes), to.range(0, bytes), bytes);
                    sys::cuGraphAddMemcpyNode(&mut node, graph, after, count, &params, context)
                }
                Action::Clear { memory, words } => {
                    let dst = memory.range(0, 4 * words);
                    let params = sys::CUDA_MEMSET_NODE_PARAMS {
                        dst,
                        pitch: 0,
                        value: 0,
                        elementSize: 4,
                        width: words,
                        height: 1,
                    };
                    sys::cuGraphAddMemsetNode(&mut node, graph, after, count, &params, context)
                }
            }
        };
        check("add to a graph", added.result()).map(|()| node)
    }

    pub fn launch(&self) -> Result<()> {
        let stream = self.context.enter()?;
        // SAFETY: whoever made the graph vouches for its actions.
        check("launch a graph", unsafe { sys::cuGraphLaunch(self.ready, stream) }.result())
    }
}

fn linear_copy(from: sys::CUdeviceptr, to: sys::CUdeviceptr, bytes: usize) -> sys::CUDA_MEMCPY3D {
    sys::CUDA_MEMCPY3D {
        srcXInBytes: 0,
        srcY: 0,
        srcZ: 0,
        srcLOD: 0,
        srcMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_DEVICE,
        srcHost: ptr::null(),
        srcDevice: from,
        srcArray: ptr::null_mut(),
        reserved0: ptr::null_mut(),
        srcPitch: 0,
        srcHeight: 0,
        dstXInBytes: 0,
        dstY: 0,
        dstZ: 0,
        dstLOD: 0,
        dstMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_DEVICE,
        dstHost: ptr::null_mut(),
        dstDevice: to,
        dstArray: ptr::null_mut(),
        reserved1: ptr::null_mut(),
        dstPitch: 0,
        dstHeight: 0,
        WidthInBytes: bytes,
        Height: 1,
        Depth: 1,
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: both are ours, and the driver lets launches that are under way finish. A failure leaves nothing to do.
        let _ = self.context.enter().map(|_| unsafe {
            (!self.ready.is_null()).then(|| sys::cuGraphExecDestroy(self.ready));
            (!self.nodes.is_null()).then(|| sys::cuGraphDestroy(self.nodes))
        });
    }
}
