//! The Ising model.

use foldwork::ErrorKind::InvalidArgument;
use foldwork::ising::Ising;
use foldwork::prelude::*;
use foldwork::{Result, device};

use crate::support::*;

/// Onsager's energy for each spin, with the elliptic integral from the arithmetic-geometric mean.
fn exact_energy(beta: f64) -> f64 {
    let tanh = (2.0 * beta).tanh();
    let complement = 2.0 * tanh * tanh - 1.0;
    let (mean, _) = (0..20).fold((1.0, complement.abs()), |(a, b): (f64, f64), _| ((a + b) / 2.0, (a * b).sqrt()));
    -(1.0 + complement / mean) / tanh
}

#[test]
fn both_phases_match_onsager() -> Result<()> {
    for (beta, hits) in [(0.3, 1), (0.38, 2), (0.5, 1), (0.6, 3)] {
        let mut lattice = Ising::new(&device::cpu().full([128, 132], 1), 1)?.hits(hits);
        lattice.sweep(beta, 300)?;
        let (mut energy, mut magnetisation) = (0.0, 0.0);
        for _ in 0..200 {
            lattice.sweep(beta, 4)?;
            (energy, magnetisation) =
                (energy + lattice.energy()? / 200.0, magnetisation + lattice.magnetisation()? / 200.0);
        }
        let exact = (1.0 - (2.0 * beta).sinh().powi(-4)).max(0.0).powf(0.125);
        assert!((energy - exact_energy(beta)).abs() < 0.005, "at {beta} the energy is {energy}");
        assert!((magnetisation - exact).abs() < if exact > 0.0 { 0.003 } else { 0.02 }, "at {beta}: {magnetisation}");
    }
    Ok(())
}

/// Without heat, a spin flips if that lowers the energy, and stays if that would raise it.
#[test]
fn a_quench_matches_plain_rust_at_every_width() {
    each_device(|dev| {
        for shape @ [height, width] in [[2, 2], [4, 6], [6, 64], [2, 66], [8, 126], [10, 1000]] {
            let mut spins: Vec<i8> =
                ordinary::<bool>(1, height * width).into_iter().map(|up| 2 * i8::from(up) - 1).collect();
            let mut lattice = Ising::new(&dev.array(&spins)?.reshape(shape), 0)?;
            let field = |spins: &[i8], [y, x]: [usize; 2]| {
                let around = [[y + 1, x], [y + height - 1, x], [y, x + 1], [y, x + width - 1]];
                spins[y * width + x] * around.map(|[y, x]| spins[y % height * width + x % width]).iter().sum::<i8>()
            };
            lattice.sweep(f64::INFINITY, 1)?;
            let after = lattice.spins().to_vec()?;
            for site in (0..2).flat_map(|colour| indices(shape).filter(move |[y, x]| (x + y) % 2 == colour)) {
                let (at, agreement) = (flat(site, shape), field(&spins, site));
                assert!(agreement == 0 || after[at] == spins[at] * agreement.signum(), "{site:?} of {shape:?}");
                spins[at] = after[at];
            }
            let mean = |sum: f64| sum / spins.len() as f64;
            assert!((lattice.magnetisation()? - mean(spins.iter().map(|&spin| f64::from(spin)).sum())).abs() < 1e-12);
            assert!(
                (lattice.energy()? + mean(indices(shape).map(|site| f64::from(field(&spins, site)) / 2.0).sum())).abs()
                    < 1e-12
            );
        }
        Ok(())
    });
}

#[test]
fn stripes_melt_with_any_number_of_hits() -> Result<()> {
    for hits in 1..3 {
        let stripes = device::cpu().indices([32, 32]).map(|[y, _]| select((y % 2).eq(0), 1i8, -1));
        let mut lattice = Ising::new(&stripes, 1)?.hits(hits);
        lattice.sweep(2.0, 300)?;
        assert!(lattice.energy()? < -1.7);
    }
    Ok(())
}

#[test]
fn a_run_depends_on_its_seed_alone() {
    let run = |dev: &Device, seed: u64, parts: &[usize]| {
        let mut lattice = Ising::new(&dev.full([10, 1000], 1), seed)?.hits(2);
        parts.iter().try_for_each(|&sweeps| lattice.sweep(0.4, sweeps)).and_then(|()| lattice.spins().to_vec())
    };
    let spins = run(&device::cpu(), 1, &[6]).unwrap();
    assert_ne!(run(&device::cpu(), 2, &[6]).unwrap(), spins);
    each_device(|dev| run(dev, 1, &[1, 0, 5]).map(|again| assert_same(&again, &spins)));
}

#[test]
fn a_bad_lattice_is_an_error() {
    let dev = device::cpu();
    assert_fails_here(Ising::new(&dev.full([4, 7], 1), 0), InvalidArgument, "even, positive sides");
    assert_fails_here(Ising::new(&dev.full([0, 4], 1), 0), InvalidArgument, "[0, 4]");
    assert_fails_here(Ising::new(&dev.full([4, 4], 0), 0), InvalidArgument, "1 or -1");
    let mut lattice = Ising::new(&dev.full([4, 4], 1), 0).unwrap();
    assert_fails_here(lattice.sweep(f64::NAN, 1), InvalidArgument, "not NaN");
    assert_fails_here(lattice.hits(0).sweep(0.5, 1), InvalidArgument, "one hit");
}
