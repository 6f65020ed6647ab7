//! One buffer that stands in for those that the device has no arguments left for.

use foldwork_core::Result;
use foldwork_core::internal::{Buffer, Launch};

use crate::driver::{Driver, native};
use crate::kernel::VECTOR_BYTES;

pub struct Arena<'a> {
    pub buffer: Buffer,
    /// Each buffer, and whether the kernel writes it.
    members: Vec<(&'a Buffer, bool)>,
    pub offsets: Vec<usize>,
}

impl<'a> Arena<'a> {
    pub fn pack<D: Driver>(driver: &D, launch: &Launch, members: Vec<(&'a Buffer, bool)>) -> Result<Self> {
        let mut end = 0;
        let place = |(member, _): &(&Buffer, bool)| {
            let offset = end;
            end += member.bytes().max(1).next_multiple_of(VECTOR_BYTES);
            offset
        };
        let offsets = members.iter().map(place).collect();
        let arena = Self { buffer: launch.device.allocate(end)?, members, offsets };
        arena.each::<D>(|_, member, part, bytes| driver.copy(member, part, bytes))?;
        Ok(arena)
    }

    pub fn unpack<D: Driver>(&self, driver: &D) -> Result<()> {
        self.each::<D>(
            |is_written, member, part, bytes| if is_written { driver.copy(part, member, bytes) } else { Ok(()) },
        )
    }

    /// Calls `f` on each member that is not empty, with its own place, its place in the arena and its size.
    fn each<D: Driver>(
        &self,
        f: impl Fn(bool, (&D::Memory, usize), (&D::Memory, usize), usize) -> Result<()>,
    ) -> Result<()> {
        let mut members = self.members.iter().zip(&self.offsets).filter(|((member, _), _)| member.bytes() > 0);
        members.try_for_each(|(&(member, is_written), &offset)| {
            f(
                is_written,
                (native::<D>(member.memory()), 0),
                (native::<D>(self.buffer.memory()), offset),
                member.bytes(),
            )
        })
    }
}
