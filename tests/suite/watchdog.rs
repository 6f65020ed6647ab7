//! Work that is cut into slices for a watchdog.

use foldwork::prelude::*;
use foldwork::{Result, device};

use crate::support::{on, watched};

/// It takes as many rounds as `x` says.
fn slowly(x: Val<u64>) -> Val<u64> {
    Seq::range(0, x % 50).fold(x, |sum: Val<u64>, k| sum * 3 + k)
}

#[test]
fn long_work_goes_in_many_launches_with_the_same_bits() {
    const LEN: usize = 300_000;
    let works: [fn(Array<u64>) -> Array<u64>; 8] = [
        |a| a.map(slowly),
        |a| a.map(|x| x * x),
        |a| a.map(slowly).sum().reshape(1),
        |a| a.map(slowly).filter(|x| (x % 3).eq(0)),
        |a| a.map(|x| (slowly(x) % 11).cast::<usize>()).bincount(11).map(Val::cast::<u64>),
        |a| evolve(70, a, |_, a| a.map(slowly)),
        |a| a.reshape([1000, 300]).matmul(a.slice(..90_000).reshape([300, 300])).reshape(LEN),
        |a| {
            let solver = Solver::<f64>::new(Method::Tsit5);
            a.map(|k| solver.solve([1.0], 0.0, 1e-5 * k.cast::<f64>(), |_t, [y]| [-y]).y[0].to_bits())
        },
    ];
    for dev in watched() {
        for (number, work) in works.iter().enumerate() {
            let run = |dev: &Device| -> Result<_> { work(dev.range(LEN).map(Val::cast::<u64>)).to_vec() };
            on(&dev, |dev| {
                let before = dev.stats();
                assert!(run(dev)? == run(&device::cpu())?, "work {number} differs");
                let [passes, launches] = [dev.stats().passes - before.passes, dev.stats().launches - before.launches];
                assert!(launches > 4 * passes, "work {number} has {launches} launches for {passes} passes");
                Ok(())
            });
        }
    }
}
