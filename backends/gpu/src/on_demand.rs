//! A context that is made when it is first used.
//!
//! One takes hundreds of megabytes of a GPU, and may shut other processes out. So a device that is only listed keeps none.

use std::sync::OnceLock;

use foldwork_core::Result;
use foldwork_core::internal::Purpose;

pub struct OnDemand<T> {
    make: Box<dyn Fn() -> Result<T> + Send + Sync>,
    made: OnceLock<T>,
    /// Set once it has been made for a trial.
    can_be_made: OnceLock<()>,
}

impl<T> OnDemand<T> {
    pub fn new(make: impl Fn() -> Result<T> + Send + Sync + 'static) -> Self {
        Self { make: Box::new(make), made: OnceLock::new(), can_be_made: OnceLock::new() }
    }

    /// A failure is not kept, since another process may give the GPU up.
    pub fn get(&self) -> Result<&T> {
        self.made.get().map_or_else(|| (self.make)().map(|new| self.made.get_or_init(|| new)), Ok)
    }

    /// An error if it cannot be made, or if it has been and lacks `health`.
    pub fn readiness(&self, purpose: Purpose, health: impl FnOnce(&T) -> Result<()>) -> Result<()> {
        match (self.made.get(), purpose) {
            (Some(made), _) => health(made),
            (None, Purpose::Work) => self.get().map(drop),
            (None, Purpose::List) if self.can_be_made.get().is_some() => Ok(()),
            (None, Purpose::List) => (self.make)().map(|_| *self.can_be_made.get_or_init(|| ())),
        }
    }
}
