//! Where the scratch arrays of a kernel's closures lie.
//!
//! They lie in shared memory if they fit, and else in global memory. Either way they are interleaved: a group's threads have
//! their cells of one index side by side, so that equal indices coalesce, and in shared memory no two meet in a bank. An array
//! of the thread's own would not stay in registers, since its indices are not literals, and is no quicker than global memory.
//!
//! Global memory is allocated for a batch of groups, and each batch is a launch.

use foldwork_core::internal::ir::{Binary, Builder, Expr, Id, Ty, keep};
use foldwork_core::internal::{Buffer, Launch};
use foldwork_core::{Error, ErrorKind, Result};

use crate::Target;
use crate::kernel::{Column, Effect, Entry, Global, Space, VECTOR_BYTES};

/// A batch takes at most this fraction of the device's memory, and has no more threads than keep the device busy.
const MEMORY_SHARE: usize = 16;
const MAX_BATCH_THREADS: u64 = 1 << 20;

impl Entry {
    /// The entry with a place for each of its scratch arrays.
    pub fn with_scratch_placed(mut self, target: &Target) -> Self {
        let Some((function, buffers)) = self.function.in_place() else { return self };
        let bytes: usize = buffers.iter().map(|&(ty, len)| ty.size() * len as usize).sum();
        let shared_bytes = self.shared_bytes() + bytes * self.threads as usize + VECTOR_BYTES * buffers.len();
        for &(ty, len) in &buffers {
            let space = if shared_bytes <= target.shared_bytes {
                self.shared.push((ty, len * self.threads));
                Space::Shared(self.shared.len() - 1)
            } else {
                self.interleaved.push((ty, len));
                Space::Global(Global::Scratch(self.interleaved.len() as u32 - 1))
            };
            self.scratch.push(Column { space, ty });
        }

        let mut builder = Builder::default();
        let [group, thread] = [Effect::GroupId, Effect::ThreadId].map(|effect| {
            self.effects.push(effect);
            builder.effect(self.effects.len() as u32 - 1, Vec::new(), [Ty::U32])[0]
        });
        let address = |builder: &mut Builder, buffer: u32, index: Id| {
            let space = self.scratch[buffer as usize].space;
            let ty = if matches!(space, Space::Global(_)) { Ty::U64 } else { Ty::U32 };
            let [index, group, thread] = [index, group, thread].map(|id| builder.emit(Expr::Cast(ty, id)));
            let mut scaled_onto = |start: Id, count: Id, pitch: u64| {
                let pitch = builder.emit(Expr::Const(ty, pitch));
                let offset = builder.emit(Expr::Binary(Binary::Mul, count, pitch));
                builder.emit(Expr::Binary(Binary::Add, start, offset))
            };
            let threads = u64::from(self.threads);
            match space {
                Space::Shared(_) => scaled_onto(thread, index, threads),
                Space::Global(_) => {
                    let first = scaled_onto(thread, group, threads * u64::from(buffers[buffer as usize].1));
                    scaled_onto(first, index, threads)
                }
            }
        };
        builder.inline(&function.body, &[], &mut |builder, expr, fast| {
            let placed = match expr {
                Expr::Load { ty, buffer, index } => Expr::Load { ty, buffer, index: address(builder, buffer, index) },
                Expr::Store { buffer, index, value } => {
                    Expr::Store { buffer, index: address(builder, buffer, index), value }
                }
                _ => expr,
            };
            keep(builder, placed, fast)
        });
        self.function = builder.finish(Vec::new());
        self
    }
}

/// How an entry's groups are launched.
pub struct Batches {
    /// The most groups in one launch.
    pub groups: u64,
    /// The memory of the arrays that are `interleaved`, which each launch uses again.
    pub buffers: Vec<Buffer>,
}

impl Batches {
    /// For `groups` groups of `threads` threads, at most `max_groups` at once.
    pub fn new(launch: &Launch, interleaved: &[(Ty, u32)], threads: u32, groups: u64, max_groups: u64) -> Result<Self> {
        if interleaved.is_empty() || groups == 0 {
            return Ok(Self { groups: max_groups, buffers: Vec::new() });
        }
        let description = launch.device.backend().description();
        let each = |&(ty, len): &(Ty, u32)| ty.size() * len as usize;
        let bytes: usize = interleaved.iter().map(each).sum();
        let room = (description.memory / MEMORY_SHARE).min(description.largest_buffer) / (bytes * threads as usize);
        let groups = groups.min(max_groups).min(MAX_BATCH_THREADS / u64::from(threads)).min(room as u64).max(1);
        let allocate = |array| launch.allocate(each(array) * threads as usize * groups as usize);
        let explained = |error: Error| match error.kind() {
            ErrorKind::OutOfMemory => {
                let cause = format!(
                    "a closure's scratch arrays take {bytes} bytes in each of a group's {threads} threads, and {error}"
                );
                Error::new(ErrorKind::OutOfMemory, cause)
            }
            _ => error,
        };
        Ok(Self { groups, buffers: interleaved.iter().map(allocate).collect::<Result<_>>().map_err(explained)? })
    }
}
