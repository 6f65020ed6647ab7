//! Choosing devices by what they are and can do.

use foldwork_core::internal::Purpose;

use super::{Candidate, INTERFACES, Interface, cpu};
use crate::{Device, DeviceKind, Error, ErrorKind, Result};

/// Conditions that a device must meet. It starts with none.
///
/// ```
/// # use foldwork::device::Filter;
/// let roomy = Filter::new().f64().memory(1 << 30);
/// println!("{}", roomy.best()?);
/// for skipped in roomy.gpu().survey().into_iter().filter_map(Result::err) {
///     println!("{skipped}");
/// }
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Filter {
    kind: Option<DeviceKind>,
    gpu: bool,
    name: String,
    f64: bool,
    memory: usize,
}

impl Filter {
    /// The filter that every usable device passes.
    pub fn new() -> Self {
        Self::default()
    }

    /// It must be driven through this interface.
    pub fn kind(self, kind: DeviceKind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    /// It must be a GPU.
    pub fn gpu(self) -> Self {
        Self { gpu: true, ..self }
    }

    /// Its name or its hardware's must contain `text`, in any case.
    pub fn name(self, text: &str) -> Self {
        Self { name: text.to_lowercase(), ..self }
    }

    /// It must compute with `f64`.
    pub fn f64(self) -> Self {
        Self { f64: true, ..self }
    }

    /// It must have at least this many bytes of memory.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    fn check(&self, device: Device) -> Result<Device> {
        let flaw = match self.kind {
            Some(kind) if kind != device.kind() => format!("its kind is {:?}, not {kind:?}", device.kind()),
            _ if self.gpu && !device.is_gpu() => "it is not a GPU".into(),
            _ if !device.to_string().to_lowercase().contains(&self.name) => format!("its name lacks `{}`", self.name),
            _ if self.f64 && !device.has_f64() => "it has no f64".into(),
            _ if device.memory() < self.memory => {
                format!("it has {} bytes of memory, not {}", device.memory(), self.memory)
            }
            _ => return Ok(device),
        };
        Err(Error::new(ErrorKind::DeviceUnavailable, format!("{device} is skipped: {flaw}")))
    }

    /// The conditions need no context, so only a device that meets them is asked for one.
    fn admit(&self, candidate: &Candidate, purpose: Purpose) -> Result<Device> {
        self.check(candidate.open()?).and_then(|_| candidate.ready(purpose))
    }

    /// A driver of another kind is not even loaded.
    fn interfaces(&self) -> impl Iterator<Item = &'static Interface> {
        INTERFACES.into_iter().filter(|interface| self.kind.is_none_or(|kind| kind == interface.kind))
    }

    /// Each device that is present, in the order of [`all`](super::all), or else why it is skipped. An interface that
    /// is wanted and has no device is listed too, with what to install.
    pub fn survey(&self) -> Vec<Result<Device>> {
        let mut found = vec![self.check(cpu())];
        for interface in self.interfaces() {
            found.extend(interface.candidates.iter().map(|candidate| self.admit(candidate, Purpose::List)));
            found.extend(interface.absence().map(Err));
        }
        found
    }

    /// The devices that pass.
    pub fn all(&self) -> Vec<Device> {
        self.survey().into_iter().flatten().collect()
    }

    /// The first GPU that passes, or else the first device. If none does, the error says why of each.
    ///
    /// One that lacks `f64` or exact arithmetic is chosen only if no other passes. Such a GPU is otherwise passed over
    /// as by [`best`](super::best).
    pub fn best(&self) -> Result<Device> {
        let those = |is_gpu: bool, falls_short: bool| {
            let all = self.interfaces().flat_map(|interface| interface.candidates.iter());
            all.filter(move |found| found.is_gpu == is_gpu && found.shortfall.is_some() == falls_short)
        };
        let first =
            |is_gpu, falls_short| those(is_gpu, falls_short).find_map(|found| self.admit(found, Purpose::Work).ok());
        let on_the_host = || {
            let best = self.check(cpu()).ok().or_else(|| first(false, false))?;
            // These would have been chosen but for their arithmetic.
            for candidate in those(true, true).filter(|candidate| self.admit(candidate, Purpose::List).is_ok()) {
                candidate.shortfall.iter().for_each(|shortfall| candidate.complain(shortfall));
            }
            Some(best)
        };
        let best = first(true, false).or_else(on_the_host).or_else(|| first(true, true)).or_else(|| first(false, true));
        best.ok_or_else(|| {
            let reasons: String =
                self.survey().into_iter().filter_map(Result::err).map(|why| format!("\n  {why}")).collect();
            Error::new(ErrorKind::DeviceUnavailable, format!("no device passes the filter:{reasons}"))
        })
    }
}
