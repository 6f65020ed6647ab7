//! Folds and ensembles over several processes or machines, through MPI.
//!
//! Start the program with `mpirun`. Each rank works on a device of its own, and the number of ranks changes no bit.
//!
//! ```no_run
//! # use foldwork::{mpi::Ranks, prelude::*};
//! let ranks = Ranks::start()?;
//! let n = 1 << 30;
//! let own = ranks.device().linspace(0.0f64, 1.0, n).slice(ranks.share(n));
//! let mean = ranks.fold(&own.map(|x| 4.0 / (1.0 + x * x)), 0.0, add)? / n as f64;
//! if ranks.rank() == 0 {
//!     println!("pi is about {mean}");
//! }
//! # Ok::<(), foldwork::Error>(())
//! ```

mod exchange;

use std::any::type_name;
use std::marker::PhantomData;
use std::ops::Range;
use std::panic::Location;

use exchange::Channel;
use foldwork_core::internal::{Block, Prefix};
use mpi::environment::Universe;
use mpi::traits::Communicator;

use crate::ode::{Ensemble, Run};
use crate::{Array, Components, Device, Element, Error, ErrorKind, Float, Group, IntoVal, Result, device};

/// This process's place among the ranks of an MPI job.
///
/// The methods that return a `Result` are *collective*: every rank must call them, in the same order, with the same
/// operator or model. If one fails on any rank, it returns the same error on all, which names that rank. If a rank
/// drops its `Ranks`, by returning early or by a panic, the others' next call is an error. So none hangs.
///
/// It stays on the thread that made it.
///
/// ```compile_fail,E0277
/// let ranks = foldwork::mpi::Ranks::start().unwrap();
/// std::thread::spawn(move || ranks.size());
/// ```
pub struct Ranks {
    channel: Channel,
    device: Device,
    /// MPI is finalised when this is dropped, after the channel.
    universe: Option<Universe>,
    /// Only one thread may call MPI, though some libraries' handles could be sent to another.
    _stays: PhantomData<*const ()>,
}

fn encode<T: Element>(items: &[T]) -> Vec<u8> {
    let mut sizes = Vec::new();
    T::each_type(&mut |ty| sizes.push(ty.size() * items.len()));
    let mut bytes = items.len().to_le_bytes().to_vec();
    bytes.resize(bytes.len() + sizes.iter().sum::<usize>(), 0);
    let mut rest = &mut bytes[size_of::<usize>()..];
    T::split_columns(items, &mut sizes.iter().filter_map(|&size| rest.split_off_mut(..size)).collect::<Vec<_>>());
    bytes
}

fn decode<T: Element>(bytes: &[u8]) -> Vec<T> {
    let (len, mut rest) = bytes.split_first_chunk().expect("a message starts with its length");
    let (mut items, mut columns) = (vec![T::zeroed_element(); usize::from_le_bytes(*len)], Vec::new());
    T::each_type(&mut |ty| columns.extend(rest.split_off(..ty.size() * items.len())));
    T::join_columns(&columns, &mut items);
    items
}

/// The device that `FOLDWORK_DEVICE` names. Without it, the ranks of one machine take its GPUs of the best kind in
/// turn.
fn device_of(rank_on_machine: usize) -> Result<Device> {
    match device::from_environment() {
        Some(named) => named,
        None => Ok(device::nth_gpu(rank_on_machine).unwrap_or_else(device::cpu)),
    }
}

impl Ranks {
    /// Starts MPI, and joins all the ranks of the job. MPI is finalised when the result is dropped.
    ///
    /// A rank's device is the one that `FOLDWORK_DEVICE` names. Without it, the ranks of each machine take its GPUs in
    /// turn, or else share its CPU. They pass over the GPUs that [`device::best`] does.
    #[track_caller]
    pub fn start() -> Result<Self> {
        let Some((universe, level)) = mpi::initialize_with_threading(mpi::Threading::Funneled) else {
            return Err(Error::invalid_argument("MPI has been started already; use `Ranks::within`"));
        };
        if level == mpi::Threading::Single {
            let cause = "this MPI library allows a process only one thread, and Foldwork has several; use one that was built with threads";
            return Err(Error::new(ErrorKind::Unsupported, cause).at(Location::caller()));
        }
        let mut ranks = Self::within(&universe.world())?;
        ranks.universe = Some(universe);
        Ok(ranks)
    }

    /// [`start`](Self::start) for a program that uses the crate `mpi` 0.8 itself. It works on a duplicate of
    /// `communicator`, and must be dropped before MPI is finalised.
    ///
    /// Dropping it is collective too: it waits for each other rank's next call or drop. So make no MPI calls of your
    /// own between this and the drop, unless no rank can return early there.
    #[track_caller]
    pub fn within(communicator: &impl Communicator) -> Result<Self> {
        let channel = Channel::new(communicator);
        let device = device_of(channel.communicator.split_shared(0).rank() as usize);
        channel.exchange("the start", device.clone().map(|_| Vec::new()))?;
        Ok(Self { channel, device: device?, universe: None, _stays: PhantomData })
    }

    /// The same ranks, with another device for this one.
    #[must_use]
    pub fn with_device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// This rank's device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.channel.communicator.rank() as usize
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.channel.communicator.size() as usize
    }

    /// This rank's stretch of `0..len`, when all get as nearly the same as can be.
    pub fn share(&self, len: usize) -> Range<usize> {
        let start = |rank: usize| (len as u128 * rank as u128 / self.size() as u128) as usize;
        start(self.rank())..start(self.rank() + 1)
    }

    /// Each rank's `items`.
    #[track_caller]
    fn exchange<T: Element>(&self, step: &str, items: Result<Vec<T>>) -> Result<Vec<Vec<T>>> {
        let all =
            self.channel.exchange(&format!("{step} of {}", type_name::<T>()), items.map(|items| encode(&items)))?;
        Ok(all.into_iter().map(|bytes| decode(&bytes)).collect())
    }

    /// `own`, if every rank has a value. Otherwise all get the error of the first that has none.
    #[track_caller]
    pub fn agree<T>(&self, own: Result<T>) -> Result<T> {
        self.channel.exchange("`agree`", own.as_ref().map(|_| Vec::new()).map_err(Error::clone)).and(own)
    }

    /// The row-major elements of every rank's `part`, whatever their shapes, in the order of the ranks.
    #[track_caller]
    pub fn gather<T: Element, const R: usize>(&self, part: &Array<T, R>) -> Result<Vec<T>> {
        Ok(self.exchange("`gather`", part.to_vec())?.concat())
    }

    /// The [`fold`](Array::fold) of every rank's `part`, in the order of the ranks. The parts may have any lengths.
    /// Only the totals of a few blocks pass between the ranks.
    #[track_caller]
    pub fn fold<T: Element, const R: usize, O: IntoVal<T::Val>>(
        &self,
        part: &Array<T, R>,
        init: T,
        op: impl Fn(T::Val, T::Val) -> O,
    ) -> Result<T> {
        let (lengths, inits): (Vec<usize>, Vec<T>) =
            self.exchange("`fold`", Ok(vec![(part.len(), init)]))?.concat().into_iter().unzip();
        if let Some(rank) = inits.iter().position(|&own| encode(&[own]) != encode(&inits[..1])) {
            return Err(Error::invalid_argument(format!(
                "the ranks must fold onto one `init`, but rank {rank} has another than rank 0"
            )));
        }
        let (prefix, start) = (Prefix::new(init, op), lengths[..self.rank()].iter().sum());
        let own =
            prefix.as_ref().map_err(Error::clone).and_then(|prefix| prefix.blocks(&part.reshape(part.len()), start));
        let (blocks, mut prefix) = (self.exchange::<Block<T>>("the totals", own)?.concat(), prefix?);
        blocks.into_iter().try_for_each(|block| prefix.push(block))?;
        prefix.value()
    }

    /// [`Ensemble::run`], with each rank solving its [`share`](Self::share) of the members. Every rank gets all the
    /// results.
    ///
    /// An ensemble's progress is that of the rank's own share.
    #[track_caller]
    pub fn run<T: Float, Y: Element<Val: Components<T>>, P: Element>(
        &self,
        mut ensemble: Ensemble<T, Y, P>,
        levels: &[f64],
    ) -> Result<Run<T, Y>> {
        let sizes = self.exchange("`run`", ensemble.sizes(levels).map(Vec::from))?;
        if let Some(rank) = sizes.iter().position(|own| *own != sizes[0]) {
            let [first, other] =
                [0, rank].map(|rank| format!("{} members and {} times", sizes[rank][0], sizes[rank][1]));
            let cause = format!("the ranks must run one ensemble, but rank 0 has {first}, and rank {rank} has {other}");
            return Err(Error::new(ErrorKind::ShapeMismatch, cause).at(Location::caller()));
        }
        let digests = self.exchange("the inputs", Ok(vec![ensemble.digest(levels)]))?;
        if let Some(rank) = digests.iter().position(|own| *own != digests[0]) {
            let cause = format!(
                "the ranks must run one ensemble, but rank {rank} has other inputs, times, levels or options than rank 0"
            );
            return Err(Error::invalid_argument(cause));
        }
        let (share, group) = (self.share(sizes[0][0]), Group::weighted([(self.device.clone(), 1.0)])?);
        let (states, ends) = self.agree(ensemble.solve_members(&group, share.clone()))?;
        // After a rank that was cancelled, no member counts.
        let is_whole = self.exchange("the members", Ok(vec![ends.len() == share.len()]))?.concat();
        let counted = is_whole.iter().position(|&is_whole| !is_whole).map_or(self.size(), |rank| rank + 1);
        let (states, ends) = (self.exchange("the states", Ok(states))?, self.exchange("the ends", Ok(ends))?);
        self.agree(ensemble.summarise(&self.device, states[..counted].concat(), ends[..counted].concat(), levels))
    }
}

impl std::fmt::Debug for Ranks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "rank {} of {}, on {}", self.rank(), self.size(), self.device)
    }
}
