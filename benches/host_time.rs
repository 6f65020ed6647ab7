//! The host's time for a warm step of a plain loop.
//!
//! `host_time [--idle] [NAME...]` prints `name,own_us,device_us`. The first is on a driver that does nothing, so it is Foldwork's own
//! work. The second is on the best device, or on that of `FOLDWORK_DEVICE`, with arrays so small that the host sets the pace;
//! `--idle` leaves it out.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use foldwork::prelude::*;
use foldwork::{DeviceKind, Result};
use foldwork_core::internal::{Description, Span};
use foldwork_gpu::{Driver, Gpu, Target};

const STEPS: usize = 2000;
const SIDE: usize = 32;

struct Idle(Description);

/// Methods that succeed at once.
macro_rules! idle {
    ($($name:ident($($ty:ty),*);)*) => {$(
        fn $name(&self, $(_: $ty),*) -> Result<()> {
            Ok(())
        }
    )*};
}

impl Driver for Idle {
    type Memory = ();
    type Stage = Vec<u8>;
    type Module = ();
    type Function = ();

    idle! {
        allocate(usize);
        upload(&(), &[u8]);
        fill(&(), Range<usize>, u32);
        download(&(), usize, &mut [u8]);
        send(&mut Vec<u8>, &[Span<()>]);
        receive(&mut Vec<u8>, &[Span<()>]);
        copy((&(), usize), (&(), usize), usize);
        wait();
    }

    fn description(&self) -> &Description {
        &self.0
    }

    fn target(&self) -> Target {
        foldwork_cuda::TARGET
    }

    fn stage(&self, bytes: usize) -> Result<Vec<u8>> {
        Ok(vec![0; bytes])
    }

    fn toolchain(&self) -> String {
        String::new()
    }

    fn compile(&self, _: &str, _: bool) -> Result<((), Option<Vec<u8>>)> {
        Ok(((), None))
    }

    unsafe fn load(&self, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn function(&self, (): &(), _: &str) -> Result<((), u32)> {
        Ok(((), u32::MAX))
    }

    unsafe fn launch(&self, (): &(), _: u64, _: u32, _: &[&()], _: &[u64]) -> Result<()> {
        Ok(())
    }
}

type Grid = Array<f32, 2>;

/// Takes `STEPS` steps from a grid, and may read a second.
type Loop = fn(Grid, &Grid) -> Result<Grid>;

fn repeated(start: Grid, step: impl Fn(usize, Grid) -> Grid) -> Result<Grid> {
    (0..STEPS).try_fold(start, |u, k| step(k, u).store())
}

const LOOPS: &[(&str, Loop)] = &[
    ("map", |u, _| repeated(u, |_, u| u.map(|x| 0.5 * x + 1.0))),
    ("window", |u, _| {
        repeated(u, |_, u| {
            u.sliding_map_else(Boundary::Valid, |[[_, n, _], [w, c, e], [_, s, _]]| 0.2 * (n + w + c + e + s), |_, c| c)
        })
    }),
    ("views", |u, _| {
        repeated(u, |k, u| {
            let (k, shape) = (k % SIDE, u.shape());
            let through = u.slice((.., k..=k)).broadcast(shape) + u.slice((k..=k, ..)).broadcast(shape);
            zip(&u, through).map(|(direct, through)| direct.min(through))
        })
    }),
    ("reads", |u, table| {
        repeated(u, |k, u| {
            u.enumerate().map(|(i, x)| -> Val<f32> {
                let (i, k) = (i.cast::<i32>(), val(k as i32));
                let near = table.at_or([i - 1, k - i], 0.0).max(u.at_or([k, i - 1], 0.0)) + table.at_or([i, k], 1.0);
                select(i.eq(0) | (k - i).lt(0), x, near)
            })
        })
    }),
    ("slice", |u, table| repeated(u, |k, u| u.with_slice((k % SIDE..=k % SIDE, ..), table.slice((..1, ..))))),
    ("iterate", |u, _| Ok(iterate::<_, _, 0, 1>(STEPS, u, |_, u| (&u * 0.5, u.sum()))?.0)),
];

/// The median microseconds of a step.
fn time(dev: &Device, steps: Loop) -> Result<f64> {
    let (start, table) = eval((dev.full([SIDE; 2], 1.0), dev.full([SIDE; 2], 2.0)))?;
    let once = |_| {
        let began = Instant::now();
        steps(start.clone(), &table)?.eval().map(|_| began.elapsed().as_secs_f64() * 1e6 / STEPS as f64)
    };
    let mut times = (0..21).map(once).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}

fn main() -> Result<()> {
    let names: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    let (name, hardware, memory) = ("idle".into(), String::new(), 1 << 32);
    let description = Description {
        name,
        hardware,
        kind: DeviceKind::Cuda,
        is_gpu: true,
        has_f64: true,
        memory,
        largest_buffer: memory,
    };
    let (idle, best) = (Device::new(Arc::new(Gpu::new(Idle(description)))), foldwork::device::best()?);
    for &(name, steps) in LOOPS.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|wanted| wanted == name))
    {
        let on_device = if std::env::args().any(|arg| arg == "--idle") { f64::NAN } else { time(&best, steps)? };
        println!("{name},{:.2},{on_device:.2}", time(&idle, steps)?);
    }
    Ok(())
}
