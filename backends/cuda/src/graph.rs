//! CUDA graphs. Their nodes are added one by one, since capturing the shared stream would catch other threads' work.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use foldwork_core::Result;
use foldwork_gpu::Action;

use crate::Cuda;
use crate::api::Handle;
use crate::api::driver::{CopyEnd, CopyNode, EARLY_EDGE, FillNode, KernelNode, MEMORY_TYPE_DEVICE};
use crate::context::Context;
use crate::driver::{check, cuda};

/// Actions that follow one another, ready to launch.
pub struct Graph {
    nodes: Handle,
    ready: Handle,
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
            check("make a graph", cuda().cuGraphCreate(&mut graph.nodes, 0))?;
            let (mut last, mut follows_kernel) = (None, false);
            for action in actions {
                let function = if let Action::Launch { function, .. } = action { Some(function) } else { None };
                let early = last.take_if(|_| follows_kernel && function.is_some_and(|function| function.starts_early));
                let node = graph.add(last, action)?;
                let edge = |from| cuda().cuGraphAddDependencies_v2(graph.nodes, &from, &node, &EARLY_EDGE, 1);
                check("add to a graph", early.map_or(Ok(()), edge))?;
                (last, follows_kernel) = (Some(node), function.is_some());
            }
            check("make a graph", cuda().cuGraphInstantiateWithFlags(&mut graph.ready, graph.nodes, 0))?;
        }
        Ok(graph)
    }

    /// Adds a node that follows the `last`, if that is given.
    ///
    /// # Safety
    /// As for [`Self::new`], and the context must be current.
    unsafe fn add(&self, last: Option<Handle>, action: Action<Cuda>) -> Result<Handle> {
        let (mut node, graph, context) = (ptr::null_mut(), self.nodes, self.context.handles()?[0]);
        let (after, count) = (last.as_ref().map_or(ptr::null(), ptr::from_ref), last.iter().len());
        // SAFETY: the ranges are checked, and the driver copies all parameters before it returns.
        let added = unsafe {
            match action {
                Action::Launch { function, groups, threads, buffers, words } => {
                    let args = buffers.iter().map(|buffer| &buffer.pointer).chain(words);
                    let mut args: Vec<*mut c_void> = args.map(|arg| ptr::from_ref(arg).cast_mut().cast()).collect();
                    let kernel = KernelNode {
                        function: function.handle,
                        groups: [groups as u32, 1, 1],
                        threads: [threads, 1, 1],
                        arguments: args.as_mut_ptr(),
                        ..KernelNode::default()
                    };
                    cuda().cuGraphAddKernelNode_v2(&mut node, graph, after, count, &kernel)
                }
                Action::Copy { from, to, bytes } => {
                    let end = |address| CopyEnd { memory_type: MEMORY_TYPE_DEVICE, address, ..CopyEnd::default() };
                    let [from, to] = [from, to].map(|memory| end(memory.range(0, bytes)));
                    let copy = CopyNode { from, to, extent: [bytes, 1, 1] };
                    cuda().cuGraphAddMemcpyNode(&mut node, graph, after, count, &copy, context)
                }
                Action::Clear { memory, words } => {
                    let to = memory.range(0, 4 * words);
                    let fill = FillNode { to, pitch: 0, value: 0, element_bytes: 4, width: words, height: 1 };
                    cuda().cuGraphAddMemsetNode(&mut node, graph, after, count, &fill, context)
                }
            }
        };
        check("add to a graph", added).map(|()| node)
    }

    pub fn launch(&self) -> Result<()> {
        let stream = self.context.enter()?;
        // SAFETY: whoever made the graph vouches for its actions.
        check("launch a graph", unsafe { cuda().cuGraphLaunch(self.ready, stream) })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: both are ours, and the driver lets launches that are under way finish. A failure leaves nothing to do.
        let _ = self.context.enter().map(|_| unsafe {
            (!self.ready.is_null()).then(|| cuda().cuGraphExecDestroy(self.ready));
            (!self.nodes.is_null()).then(|| cuda().cuGraphDestroy(self.nodes))
        });
    }
}
