//! Devices that run loops in one given way, whatever their own models prefer.

use std::sync::Arc;

use foldwork::{Device, Result};
use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{
    Backend, Command, Compiled, Description, Kernel, Leg, Memory, Replay, Span, Steps, Teams, TileShape, Unfused,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Replayed,
    SmallTiles,
    Marching,
    OnTheChip,
}

struct Steered {
    inner: Arc<dyn Backend>,
    description: Description,
    way: Way,
}

macro_rules! forward {
    ($(fn $name:ident($($arg:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        fn $name(&self, $($arg: $ty),*) -> $result {
            self.inner.$name($($arg),*)
        }
    )*};
}

impl Backend for Steered {
    forward! {
        fn allocate(bytes: usize) -> Result<Box<Memory>>;
        fn upload(to: &Memory, bytes: &[u8]) -> Result<()>;
        fn clear(memory: &Memory, words: usize) -> Result<()>;
        fn copy(from: &Memory, to: &Memory, bytes: usize) -> Result<()>;
        fn download(from: &Memory, offset: usize, bytes: &mut [u8]) -> Result<()>;
        fn send(to: &[Span], fill: &mut dyn FnMut(&mut [&mut [u8]])) -> Result<()>;
        fn receive(from: &[Span], drain: &mut dyn FnMut(&[&[u8]])) -> Result<()>;
        fn hands_over(teams: Teams, types: &[Ty]) -> bool;
        fn relays(legs: &[Leg], types: &[Ty]) -> bool;
        fn group_memory() -> Option<usize>;
        fn keeps_rows(kernel: &Kernel) -> bool;
        fn compiles_in_parallel() -> bool;
        fn replays() -> bool;
        fn replay(commands: Vec<Command>) -> Result<Box<dyn Replay>>;
        fn compile(kernel: &Kernel) -> Result<Compiled>;
        fn wait() -> Result<()>;
    }

    fn description(&self) -> &Description {
        &self.description
    }

    fn keeps_state(&self, kernel: &Kernel) -> bool {
        self.way == Way::OnTheChip && self.inner.keeps_state(kernel)
    }

    /// A tile that owns only a few cells after three steps.
    fn tiles(&self, steps: &Steps, shape: [usize; 3], _: Unfused) -> Option<(TileShape, usize)> {
        let (depth, is_torus) = (3, self.inner.group_memory().is_some());
        let wanted = steps.reach.map(|[back, forth]| (depth as u32 * (back + forth) + 3).next_power_of_two());
        let lengths =
            [0, 1, 2].map(|axis| if shape[axis] == 1 && is_torus && !steps.wraps[axis] { 1 } else { wanted[axis] });
        let mut patch = lengths.map(|len| if is_torus { len.min(2) } else { len });
        let marches = self.way == Way::Marching && steps.stop.is_none();
        patch[0] = if marches { lengths[0] } else { patch[0] };
        let (threads, stages) =
            ([0, 1, 2].map(|axis| lengths[axis] / patch[axis]), if marches { depth as u32 } else { 0 });
        let tile = TileShape { threads, patch, run: 1, is_torus, stages };
        let threads = tile.threads.iter().product::<u32>() as usize;
        let fits = threads <= 128
            && self.inner.group_memory().is_none_or(|bytes| 8 * threads * steps.bytes(steps.columns.len()) <= bytes);
        ((self.way == Way::SmallTiles || (marches && shape[0] > 1)) && fits).then_some((tile, depth))
    }
}

/// `dev`, and devices on its back end that each run loops in one way wherever they can.
pub fn each_way(dev: &Device) -> Vec<Device> {
    let steered = |way: Way| {
        let (inner, own) = (dev.backend().clone(), dev.backend().description());
        let description = Description { hardware: format!("{}, {way:?}", own.hardware), ..own.clone() };
        Device::new(Arc::new(Steered { inner, description, way }))
    };
    let in_groups = dev.backend().group_memory().into_iter().flat_map(|_| [Way::Marching, Way::OnTheChip]);
    [Way::Replayed, Way::SmallTiles].into_iter().chain(in_groups).map(steered).chain([dev.clone()]).collect()
}
