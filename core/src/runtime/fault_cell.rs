//! Faults that a run may have met on the device, and the errors they become.

use std::sync::{Arc, OnceLock, Weak};

use super::{Buffer, Device};
use crate::Result;
use crate::trace::Site;

/// The fault cell of one run of a plan. Each run has its own, so one thread's fault never shows on another.
///
/// A run may start before the one that made its inputs has been checked. Its cell then starts as a copy of that run's,
/// so that after a fault there no loop runs on the garbage.
pub(crate) struct FaultCell {
    /// A `u32`: zero, or the code of the first fault.
    pub buffer: Buffer,
    /// The code of the first of `sites`. Lower ones belong to the runs that this one follows.
    pub first_code: u32,
    sites: Vec<Site>,
    follows: Weak<FaultCell>,
    verdict: OnceLock<Result<()>>,
}

impl FaultCell {
    pub fn new(device: &Device, sites: Vec<Site>, follows: Option<&Arc<FaultCell>>) -> Result<Self> {
        let buffer = match follows {
            Some(earlier) => device.duplicate(&earlier.buffer, size_of::<u32>())?,
            None => device.zeroed(1)?,
        };
        let first_code = follows.map_or(1, |earlier| earlier.first_code + earlier.sites.len() as u32);
        Ok(Self {
            buffer,
            first_code,
            sites,
            follows: follows.map_or(Weak::new(), Arc::downgrade),
            verdict: OnceLock::new(),
        })
    }

    /// Whether the run is known to have met no fault.
    pub fn is_clean(&self) -> bool {
        matches!(self.verdict.get(), Some(Ok(())))
    }

    /// Whether each of `unchecked` follows the one before, so that the last one's cell shows a fault in any.
    pub fn are_a_chain(unchecked: &[Arc<Self>]) -> bool {
        unchecked.array_windows().all(|[earlier, later]| later.follows.as_ptr() == Arc::as_ptr(earlier))
    }

    /// Waits for the run, and reports its own fault.
    pub fn check(&self, device: &Device) -> Result<()> {
        if let Some(verdict) = self.verdict.get() {
            return verdict.clone();
        }
        let mut code = [0; 4];
        device.download(&self.buffer, 0, &mut code)?;
        let site = u32::from_le_bytes(code).checked_sub(self.first_code).map(|position| self.sites[position as usize]);
        self.verdict.get_or_init(|| site.map_or(Ok(()), |site| Err(site.error()))).clone()
    }
}
