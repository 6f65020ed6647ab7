//! Every failure names the line that asked for the work, never one of Foldwork's own. Each row of a table is one line.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};

use foldwork::ErrorKind::*;
use foldwork::interpolate::{Scattered, Table};
use foldwork::ising::Ising;
use foldwork::monte_carlo::MonteCarlo;
use foldwork::particles::{CellList, Fluid, gravity, leapfrog, pair_sums, source_sums};
use foldwork::prelude::*;
use foldwork::sde::euler_maruyama;
use foldwork::sparse::{Csr, Krylov, LinearMap, Multigrid};
use foldwork::testing::check_associative;
use foldwork::{Error, Group, Result, device, ensure, fft, ode, stencil};
use foldwork_core::internal::{Backend, Compiled, Description, Kernel, Memory, Span};
use foldwork_cpu::Cpu;

use crate::support::{assert_fails, assert_fails_here, imitation};

type F = Val<f32>;

/// The CPU with little memory, whose calls all fail once a shared count of them has run out.
struct Doomed {
    cpu: Cpu,
    description: Description,
    calls_left: Arc<AtomicIsize>,
}

impl Doomed {
    fn cpu(&self) -> Result<&Cpu> {
        if self.calls_left.fetch_sub(1, SeqCst) > 0 { Ok(&self.cpu) } else { Err(Error::new(Driver, "doomed")) }
    }
}

macro_rules! until_doomed {
    ($($call:ident($($arg:ident: $Arg:ty),*) -> $Out:ty;)*) => {$(
        fn $call(&self, $($arg: $Arg),*) -> Result<$Out> {
            self.cpu()?.$call($($arg),*)
        }
    )*};
}

impl Backend for Doomed {
    fn description(&self) -> &Description {
        &self.description
    }

    until_doomed! {
        allocate(bytes: usize) -> Box<Memory>;
        upload(to: &Memory, bytes: &[u8]) -> ();
        clear(memory: &Memory, words: usize) -> ();
        copy(from: &Memory, to: &Memory, bytes: usize) -> ();
        download(from: &Memory, offset: usize, bytes: &mut [u8]) -> ();
        send(to: &[Span], fill: &mut dyn FnMut(&mut [&mut [u8]])) -> ();
        receive(from: &[Span], drain: &mut dyn FnMut(&[&[u8]])) -> ();
        compile(kernel: &Kernel) -> Compiled;
        wait() -> ();
    }
}

/// Two doomed devices.
struct Rig {
    devices: [Device; 2],
    calls_left: Arc<AtomicIsize>,
}

/// A location as messages show it, without its column.
fn line_of(location: &Location) -> String {
    format!("{}:{}:", location.file(), location.line())
}

impl Rig {
    fn new() -> Self {
        let calls_left = Arc::new(AtomicIsize::new(isize::MAX));
        let doomed = |name: &str| {
            let cpu = Cpu::default();
            let description = Description { name: name.into(), memory: 1 << 18, ..cpu.description().clone() };
            Device::new(Arc::new(Doomed { cpu, description, calls_left: calls_left.clone() }))
        };
        Self { devices: ["first", "second"].map(doomed), calls_left }
    }

    /// Fails each call that `work` makes of a device in turn, and asserts that the error names the caller's line.
    #[track_caller]
    fn fails(&self, work: &dyn Fn() -> Result<()>) {
        work().unwrap();
        for calls in 0.. {
            self.devices.iter().for_each(Device::release_memory);
            self.calls_left.store(calls, SeqCst);
            let result = work();
            if self.calls_left.swap(isize::MAX, SeqCst) >= 0 {
                return assert!(calls > 0 && result.is_ok(), "{result:?} after {calls} calls");
            }
            assert_fails_here(result, Driver, "doomed");
        }
    }

    /// [`fails`](Self::fails), and the line is that of each kernel and copy. So it would be of those that fail to compile,
    /// or that the pool's buffers happened to serve.
    #[track_caller]
    fn runs(&self, work: &dyn Fn() -> Result<()>) {
        let [first, second] = &self.devices;
        let ((_, inner), outer) = first.profile(|| second.profile(work));
        for row in inner.rows.iter().chain(&outer.rows) {
            assert_eq!(line_of(row.location), line_of(Location::caller()), "in a {}", row.what);
        }
        self.fails(work);
    }

    /// [`runs`](Self::runs) for a lazy array, and the line is that of each stage, whichever leads its kernel.
    #[track_caller]
    fn builds<T: Element, const R: usize>(&self, array: &dyn Fn() -> Array<T, R>) {
        let here = line_of(Location::caller());
        let plan = array().explain().unwrap();
        assert!(plan.lines().all(|line| !line.contains(" from ") || line.contains(&here)), "{plan}");
        let caller = Location::caller();
        // Only what the read itself adds, such as its wait, has the line of the read.
        let read = line!() + 1;
        let work = || array().eval().map(drop);
        let is_read = |error: &Error| error.location().is_some_and(|at| (at.file(), at.line()) == (file!(), read));
        self.runs(&|| work().map_err(|error| if is_read(&error) { error.blaming(caller) } else { error }));
    }
}

#[test]
fn arrays_blame_their_caller() -> Result<()> {
    let rig = Rig::new();
    let [dev, other] = &rig.devices;
    let a = dev.linspace(1f32, 2.0, 72).eval()?;
    let grid = a.reshape([36, 2]);
    let keys = dev.range(72).map(|i| i / 40).eval()?;
    let offsets = dev.array(&[0, 40, 72])?;

    rig.runs(&|| dev.array(&[1u8]).and(dev.array_from_vec(vec![(1u8, 2u8)])).map(drop));
    rig.runs(&|| zip(&a, &a).to_vec().and(a.sum().get()).and(grid.get_at([1, 1])).map(drop));
    rig.runs(&|| zip(&a, &a).read_range(1, &mut [(0.0, 0.0)]).and(a.read_into(&mut [0.0; 72])));
    rig.runs(&|| zip(&a, &a).to_device(other).map(drop));
    rig.runs(&|| eval((a.min(), a.max())).and(store((a.mean(), a.norm()))).map(drop));
    rig.runs(&|| a.gather(&keys).store()?.eval().map(drop));
    rig.runs(&|| iterate(2, a.clone(), |_, a| (&a + 1.0, a.sum())).map(drop));
    rig.fails(&|| iterate_until(3, a.clone(), |_, a| (a.sin(), a.sum(), a.max().lt(0.9))).map(drop));
    rig.runs(&|| check_associative(&a.slice(..2), 0.0, max));

    rig.builds(&|| dev.indices([2, 2]).zip(dev.full([2, 2], 1u8)).enumerate().unzip().1);
    rig.builds(&|| -(2.0 * &a - a.mean()).abs().powi(2).hypot(&a) / a.gt(1.5).cast::<f32>());
    rig.builds(&|| zip4(a.variance(), a.dot(&a), a.argmin(), a.argmax()));
    rig.builds(&|| zip4(a.min_by_key(|x| x), a.max_by_key(|x| x), a.lt(1.0).any(), a.lt(1.0).count()));
    rig.builds(&|| grid.fold_axis::<1, _>(0, 0.0, add).outer(grid.matvec(a.slice(..2))));
    rig.builds(&|| grid.scan_axis(0, 0.0, add).reshape(72) + a.scan(0.0, add).exclusive_scan(0.0, add));
    rig.builds(&|| a.fold_segments(&offsets, 0.0, add) + a.fold_runs(&keys, 0.0, add).1);
    rig.builds(&|| a.scan_by_key(&keys, 0.0, add).exclusive_scan_by_key(&keys, 0.0, add));
    rig.builds(&|| a.scatter(&keys, &a, add).fold_by_key(&keys, 2, 0.0, add).0.histogram(0.0, 1.0, 2).bincount(3));
    rig.builds(&|| a.clone().with_slice(..2, a.slice(2..4)).with_indices(&keys, &a));
    rig.builds(&|| grid.transpose().reverse(0).concatenate(0, a.slice(..36).broadcast([1, 36])));
    rig.builds(&|| grid.chunks::<2>().map(|[x, y]| [y, x]).flatten().chunks_axis::<2>(0).flatten_axis(0));
    rig.builds(&|| grid.matmul(grid.transpose()).tensordot::<2, 1, 2>([0], &grid, [0]));
    rig.builds(&|| a.sliding_map(Boundary::Clamp, |[l, _, r]| l + r).prepare(|a| a.sin()).apply(&a));
    rig.builds(&|| keys.unfold(2, |n| maybe(n.gt(0), || (n, n - 1))).items);
    rig.builds(&|| a.sort().sort_by(|x, y| x.gt(y)).argsort());
    rig.builds(&|| a.filter(|x| x.gt(1.9)).map(|x| x + 1.0));
    rig.builds(&|| a.partition(|x| x.gt(1.5)).1);
    // There is no room for all the candidates, so they are counted first.
    rig.builds(&|| dev.range(10_000).filter(|i| i.lt(3)));
    Ok(())
}

#[test]
fn work_in_parts_blames_its_caller() -> Result<()> {
    let rig = Rig::new();
    let [dev, other] = &rig.devices;
    let group = Group::weighted([(dev.clone(), 1.0), (other.clone(), 1.0)])?;
    let items = [3u8, 1, 4, 1, 5, 9];
    let split = group.array(&items)?;
    let uneven = Group::weighted([(other.clone(), 1.0), (dev.clone(), 2.0)])?.array(&items)?;
    let table = dev.array(&items)?;
    let grid = group.split(table.reshape([2, 3]))?.eval()?;
    let edge = Boundary::Function(&|[y, x]| (y + x).cast::<u8>());

    // It measures for as long as it takes, so its calls vary in number.
    rig.calls_left.store(0, SeqCst);
    assert_fails_here(Group::new([dev.clone()]), Driver, "doomed");
    rig.calls_left.store(isize::MAX, SeqCst);

    rig.runs(&|| group.array(&items).and(group.split(&table))?.to_vec().map(drop));
    rig.runs(&|| group.split(dev.range(5))?.map(|i| table.at(i)).eval().map(drop));
    rig.runs(&|| split.zip(&uneven).rows(1..5, dev)?.eval().map(drop));
    rig.runs(&|| split.fold(0, add).get().map(drop));
    rig.runs(&|| split.scan(0, add).exclusive_scan(0, add).eval().map(drop));
    rig.runs(&|| split.sort().eval().map(drop));
    rig.runs(&|| grid.sliding_map(edge, |[[n, _, _], _, [_, _, s]]| n + s).eval().map(drop));
    rig.runs(&|| dev.chunked(&items).chunk_len(4).zip(dev.chunked(&items)).to_vec().map(drop));
    rig.runs(&|| dev.chunked(&items[..3]).map(|x| x + 1).scan(0, add).fold(0, add).map(drop));
    Ok(())
}

#[test]
fn solvers_blame_their_caller() -> Result<()> {
    let rig = Rig::new();
    let [dev, other] = &rig.devices;
    let group = Group::weighted([(dev.clone(), 1.0), (other.clone(), 1.0)])?;
    let solver = Solver::<f32>::new(Method::BogackiShampine).max_steps(2);
    let (starts, times) = (dev.array(&[1f32, 2.0])?, Times::new(dev, &[0.0, 1e-3])?);
    let decay = |y: F| solver.trajectory(y, 0.0, 1e-3, |_t, y: F| -y);
    let ensemble = || Ensemble::new(solver, &[1f32, 2.0, 3.0], &[()], &[0.0, 1e-3], |_t, y, ()| -y);
    let csr = Csr::from_triplets([2, 2], [(0, 0, 4.0), (1, 0, 1.0), (1, 1, 3.0)])?;
    let (matrix, cycle) = (csr.upload::<f32>(dev)?, Multigrid::<f32>::new(dev, &csr)?);

    rig.builds(&|| ode::save_at(&starts, &times, decay).rows.items);
    rig.builds(&|| zip(ode::record_steps(&starts, 2, decay).ends, ode::record_events(&starts, 2, decay).ends));
    rig.fails(&|| solver.solve_array(&starts, 0.0, 1.0, |_t, y| -y).map(drop));
    rig.fails(&|| ensemble().run(dev, &[0.5]).and(ensemble().batch_size(1).run(dev, &[0.5])).map(drop));
    rig.fails(&|| ensemble().stream(dev, |_| Ok(())).map(drop));
    rig.fails(&|| ensemble().run_on(&group, &[0.5]).map(drop));
    rig.fails(&|| cycle.apply(&(&matrix * &starts)).eval().map(drop));
    rig.fails(&|| Krylov::new(&matrix).preconditioner(&cycle).bicgstab(&starts).map(drop));
    Ok(())
}

#[test]
fn the_toolbox_blames_its_caller() -> Result<()> {
    let rig = Rig::new();
    let dev = &rig.devices[0];
    let real = dev.full([3, 4], 1f32).eval()?;
    let prime = dev.full([1, 17], Complex::new(1f32, 0.0)).eval()?;
    let spins = dev.full([2, 2], 1).eval()?;
    let lattice = Ising::new(&spins, 1)?;
    let water = Fluid::<f32, 2>::new([1.0, 1.0], 0.25, 1.0)?;
    let drops = water.block(dev, [0.5, 0.5]).eval()?;
    let square = || [0.0..1f32, 0.0..1.0];

    rig.builds(&|| fft::ifft(&fft::fft(&prime, ..), ..));
    rig.builds(&|| fft::irfft(&fft::rfft(&real, ..), .., 4));
    rig.builds(&|| fft::irfft(&fft::rfft(&real, ..1), ..1, 3));
    rig.builds(&|| stencil::convolve(&real, Boundary::Clamp, &[1.0], [1, 1]));
    rig.builds(&|| stencil::median_filter(&real, Boundary::Clamp, [1, 3]));
    rig.builds(&|| stencil::first_derivative(&real, Boundary::Clamp, 0, 1.0));
    rig.builds(&|| stencil::second_derivative(&real, Boundary::Clamp, 0, 1.0));
    rig.builds(&|| stencil::mixed_derivative(&real, Boundary::Clamp, [0, 1], [1.0; 2]));
    rig.builds(&|| stencil::laplacian5(&real, Boundary::Clamp, 1.0));
    rig.builds(&|| stencil::laplacian9(&real, Boundary::Clamp, 1.0));
    rig.runs(&|| Table::cubic(dev, &[0f32, 1.0], &[0.0; 2]).map(drop));
    rig.runs(&|| Scattered::new(dev, square(), &[[0.5; 2]], &[1.0], 1).map(drop));
    rig.runs(&|| MonteCarlo::new(9).integrate(dev, square(), |[x, _]| x).map(drop));
    rig.runs(&|| Ising::new(&spins, 1).map(drop));
    rig.runs(&|| lattice.clone().sweep(1.0, 1));
    rig.runs(&|| lattice.magnetisation().and(lattice.energy()).map(drop));
    rig.builds(&|| lattice.spins());
    rig.builds(&|| source_sums(&water.block(dev, [0.5, 0.5]), &drops, gravity(1.0)));
    rig.runs(&|| leapfrog(&drops, 0.1, 1, |drops| pair_sums(drops, gravity(1.0))).map(drop));
    rig.runs(&|| CellList::new(&drops, |drop| drop.position, square(), 0.5).map(drop));
    rig.runs(&|| water.advance(&drops, 1e-3).map(drop));
    Ok(())
}

#[test]
fn mistakes_blame_their_caller() -> Result<()> {
    let cpu = device::cpu();
    let single = imitation(|description| description.has_f64 = false);
    let group = Group::weighted([(cpu.clone(), 1.0), (single.clone(), 1.0)])?;
    let (a, b) = (cpu.range(4), single.range(4));
    let split = group.split(&a)?;
    let wide = |x: Val<usize>| x.cast::<f64>().cast::<usize>();
    let water = Fluid::<f64, 2>::new([1.0, 1.0], 0.25, 1.0)?;

    assert_fails_here(eval((&a, &b)), MixedDevices, "two devices");
    assert_fails_here(store((&a, &b)), MixedDevices, "two devices");
    assert_fails_here(iterate(1, a.clone(), |_, a| (a, b.clone())), MixedDevices, "two devices");
    assert_fails_here(iterate(0, Vec::<Array<u8>>::new(), |_, none| (none, a.clone())), InvalidArgument, "no array");
    assert_fails_here(b.partition(|x| wide(x).gt(0)).0.to_vec(), Unsupported, "no f64");
    assert_fails_here(b.mean().get(), Unsupported, "no f64");
    assert_fails_here(group.split(cpu.full(4, 1f64)), Unsupported, "no f64");
    assert_fails_here(group.array(&[1f64; 4]), Unsupported, "no f64");
    assert_fails_here(split.map(wide).to_vec(), Unsupported, "no f64");
    assert_fails_here(split.fold(0, |x, y| wide(x + y)).get(), Unsupported, "no f64");
    assert_fails_here(split.scan(0, |x, y| wide(x + y)).to_vec(), Unsupported, "no f64");
    assert_fails_here(split.sort_by_key(wide).to_vec(), Unsupported, "no f64");
    assert_fails_here(split.sliding_map(Boundary::Clamp, |[x]| wide(x)).to_vec(), Unsupported, "no f64");
    assert_fails_here(split.rows(0..5, &cpu), IndexOutOfBounds, "0..5");
    assert_fails_here(single.chunked(&[1f64]).to_vec(), Unsupported, "no f64");
    assert_fails_here(water.block(&single, [1.0; 2]).to_vec(), Unsupported, "no f64");
    assert_fails_here(Table::linear(&single, &[0f64, 1.0], &[0.0; 2]), Unsupported, "no f64");
    assert_fails_here(MonteCarlo::new(9).integrate(&single, [0.0..1f64; 1], |[x]| x), Unsupported, "no f64");

    let doubles = Group::weighted([(cpu.clone(), 1.0)])?.array(&[1f64])?;
    assert_fails_here(doubles.rows(0..0, &single)?.to_vec(), Unsupported, "no f64");
    let table = Table::linear(&single, &[0f32, 1.0], &[0.0; 2])?;
    assert_fails_here(cpu.full(1, 0f32).map(|x| table.at(x)).to_vec(), MixedDevices, "two devices");
    assert_fails_here(fft::rfft(&cpu.full(4, 0f32), 1..).to_vec(), InvalidArgument, "some of the axes");
    assert_fails_here(a.map(|i| Rng::new(1, i, 0).integer(i, i)).to_vec(), InvalidArgument, "is empty");
    let endless = |i| Rng::new(1, i, 0).repeat(Rng::word).limit(3).count();
    assert_eq!(assert_fails(a.map(endless).to_vec(), IterationLimit, "of 3").location().unwrap().line(), line!() - 1);
    let path = |i| euler_maruyama(&mut Rng::new(1, i, 0), 0.0, [0.0; 2], 0, |_, y: F| y, |_, _, w: F| w).count();
    assert_eq!(assert_fails(a.map(path).to_vec(), InvalidArgument, "step").location().unwrap().line(), line!() - 1);
    Ok(())
}

#[test]
fn a_fault_in_the_callers_closure_keeps_its_line() -> Result<()> {
    let bad = |x: F| ensure(x.lt(-100.0), x, "its own");
    let line = line!() - 1;
    let cpu = device::cpu();
    let items = [1f32, 2.0, 3.0];
    let a = cpu.array(&items)?;
    let split = Group::weighted(vec![(cpu.clone(), 1.0); 2])?.array(&items)?;
    let bodies = Fluid::<f32, 2>::new([1.0, 1.0], 0.5, 1.0)?.block(&cpu, [1.0; 2]);
    let results = [
        a.partition(|x| bad(x).gt(0.0)).0.eval().map(drop),
        a.sort_by(|x, y| bad(x).lt(y)).eval().map(drop),
        iterate(1, a.clone(), |_, a| (a.map(bad), a.sum())).map(drop),
        split.map(bad).sort().eval().map(drop),
        split.sort_by_key(bad).eval().map(drop),
        split.fold(0.0, |x, y| bad(x + y)).get().map(drop),
        split.scan(0.0, |x, y| bad(x + y)).eval().map(drop),
        split.sliding_map(Boundary::Function(&|[i]| bad(i.cast())), |[l, _, r]| l + r).eval().map(drop),
        cpu.chunked(&items).map(bad).zip(cpu.chunked(&items)).to_vec().map(drop),
        fft::rfft(&a.map(bad), ..).eval().map(drop),
        MonteCarlo::new(9).integrate(&cpu, [0.0..1f32; 1], |[x]| bad(x)).map(drop),
        Ising::new(&cpu.full([2, 2], 1.0).map(|x| bad(x).cast::<i8>()), 1).map(drop),
        pair_sums(&a, |x, _| bad(x)).eval().map(drop),
        CellList::new(&a, |x| [bad(x)], [0.0..1.0; 1], 0.5).map(drop),
        leapfrog(&bodies, 0.1, 1, |bodies| bodies.map(|body| body.position.map(bad)))?.eval().map(drop),
    ];
    for (row, result) in results.into_iter().enumerate() {
        let at = assert_fails(result, InvalidArgument, "its own").location().unwrap();
        assert_eq!((at.file(), at.line()), (file!(), line), "in row {row}");
    }
    Ok(())
}
