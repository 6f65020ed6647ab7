//! Sums over all pairs, cell lists, and the fluid.

use foldwork::ErrorKind::{IndexOutOfBounds, InvalidArgument};
use foldwork::particles::*;
use foldwork::prelude::*;
use foldwork::{Float, Result, device};
use proptest::prelude::*;

use crate::support::*;

#[test]
fn a_sum_over_pairs_keeps_its_order_and_skips_the_item_itself() {
    property_with_low_limits(12, (any::<u64>(), lengths(9)), |dev, (seed, n)| {
        let items = ordinary::<(f32, i8, f64)>(seed, n);
        let got = pair_sums(&dev.array(&items)?, |own, other| {
            other.1.cast::<f64>() * other.2 / (own.0 - other.0).cast::<f64>()
        });
        let term = |i: usize, j: usize| f64::from(items[j].1) * items[j].2 / f64::from(items[i].0 - items[j].0);
        let want: Vec<f64> = (0..n).map(|i| (0..n).filter(|&j| j != i).fold(0.0, |sum, j| sum + term(i, j))).collect();
        assert_same(&got.to_vec()?, &want);
        Ok(())
    });
    assert_eq!(pair_sums(&device::cpu().range(2), |a, b| (6 / (a ^ b)).cast::<f32>()).to_vec().unwrap(), [6.0; 2]);
}

#[test]
fn loops_over_shared_arrays_may_follow_each_other_and_fault() {
    property_with_low_limits(8, (any::<u64>(), lengths(9), 0..300usize), |dev, (seed, n, start)| {
        let (own, shared) = (ordinary::<u64>(seed, n), ordinary::<u64>(!seed, 700));
        let (table, others) = (dev.array(&[1u64, 2, 3, 4])?, dev.array(&shared)?);
        let sums = |modulus: u64| {
            dev.array(&own)?
                .map(|x| {
                    let first = others.seq_range(start, 2 * start).fold(x, traced_hash);
                    (
                        first,
                        others
                            .seq()
                            .fold(first, |sum: Val<u64>, y| sum * 3 + table.at(((x ^ y) % modulus).cast::<usize>())),
                    )
                })
                .to_vec()
        };
        let want = own.iter().map(|&x| {
            let first = shared[start..2 * start].iter().copied().fold(x, hash);
            (first, shared.iter().fold(first, |sum, y| sum.wrapping_mul(3).wrapping_add((x ^ y) % 4 + 1)))
        });
        assert_same(&sums(4)?, &want.collect::<Vec<_>>());
        if n > 0 {
            assert_fails(sums(5), IndexOutOfBounds, "length of 4");
        }
        Ok(())
    });
}

const SOFTENING: f64 = 0.2;

fn cluster<T: Float>(n: usize) -> Vec<Body<T, 3>> {
    let body = |(position, velocity, mass): ([f64; 3], [f64; 3], f64)| Body {
        position: position.map(T::of),
        velocity: velocity.map(|v| T::of(0.5 * v)),
        mass: T::of((1.5 + mass) / n as f64),
    };
    ordinary(1, n).into_iter().map(body).collect()
}

/// The energy and the momentum.
fn invariants<T: Float + Into<f64>>(bodies: &[Body<T, 3>]) -> [f64; 4] {
    let mut sums = [0.0; 4];
    for (i, body) in bodies.iter().enumerate() {
        let (mass, velocity): (f64, [f64; 3]) = (body.mass.into(), body.velocity.map(Into::into));
        (0..3).for_each(|k| sums[k + 1] += mass * velocity[k]);
        sums[0] += 0.5 * mass * velocity.iter().map(|v| v * v).sum::<f64>();
        for other in &bodies[..i] {
            let square: f64 = (0..3).map(|k| (body.position[k] - other.position[k]).into().powi(2)).sum();
            sums[0] -= mass * other.mass.into() / (square + SOFTENING * SOFTENING).sqrt();
        }
    }
    sums
}

#[test]
fn evolved_leapfrog_steps_are_those_of_leapfrog() {
    let accelerations = |bodies: &Array<Body<f32, 3>>| pair_sums(bodies, gravity(SOFTENING as f32));
    let want =
        leapfrog(&device::cpu().array(&cluster(40)).unwrap(), 0.01, 70, accelerations).unwrap().to_vec().unwrap();
    each_device(|dev| {
        let step = |_: &_, bodies| foldwork::particles::leapfrog_step(&bodies, 0.01, accelerations);
        evolve(70, dev.array(&cluster(40))?, step).to_vec().map(|found| assert_same(&found, &want))
    });
}

#[test]
fn leapfrog_conserves_energy_and_momentum() {
    fn evolved<T: Float>(dev: &Device, steps: usize) -> Result<Vec<Body<T, 3>>> {
        let accelerations = |bodies: &Array<_>| pair_sums(bodies, gravity(T::of(SOFTENING)));
        leapfrog(&dev.array(&cluster(70))?, T::of(2.0 / steps as f64), steps, accelerations)?.to_vec()
    }
    let (cpu, start) = (device::cpu(), invariants(&cluster::<f64>(70)));
    let drift = |found: [f64; 4]| [0, 1, 2, 3].map(|k| (found[k] - start[k]).abs());
    let (fine, single) = (evolved::<f64>(&cpu, 200).unwrap(), evolved::<f32>(&cpu, 200).unwrap());
    let [coarse_drift, fine_drift] = [&evolved(&cpu, 100).unwrap(), &fine].map(|bodies| drift(invariants(bodies)));
    assert!(
        fine_drift[0] < 1e-4 && (coarse_drift[0] / fine_drift[0] - 4.0).abs() < 0.3,
        "{coarse_drift:?} {fine_drift:?}"
    );
    assert!(
        fine_drift[1..].iter().all(|&drift| drift < 1e-14)
            && drift(invariants(&single)).iter().all(|&drift| drift < 1e-4)
    );
    let bodies = cpu.array(&fine).unwrap();
    let [with, without] = [source_sums(&bodies, &bodies, gravity(SOFTENING)), pair_sums(&bodies, gravity(SOFTENING))];
    assert_same(&with.to_vec().unwrap(), &without.to_vec().unwrap());
    each_device(|dev| evolved::<f32>(dev, 200).map(|again| assert_same(&again, &single)));
    assert_fails(evolved::<f32>(&cpu, 0), InvalidArgument, "time step is inf");
}

#[test]
fn fast_gravity_is_close_to_exact_gravity() {
    each_device(|dev| {
        let bodies = dev.array(&cluster::<f32>(300))?;
        let exact = pair_sums(&device::cpu().array(&cluster::<f64>(300))?, gravity(0.0)).to_vec()?;
        for (fast, exact) in fast_math(|| pair_sums(&bodies, gravity(0.0))).to_vec()?.into_iter().zip(exact) {
            assert!(
                (0..3).all(|k| (f64::from(fast[k]) - exact[k]).abs() < 3e-5 * (1.0 + exact[k].abs())),
                "{fast:?} {exact:?}"
            );
        }
        Ok(())
    });
}

fn check_cells<const D: usize>(dev: &Device, seed: u64, n: usize, radius: f32) -> Result<()> {
    // Some points lie outside the box, and some exactly a radius apart.
    let snap = |(point, snaps): ([f32; D], bool)| point.map(|x| if snaps { (x / radius).round() * radius } else { x });
    let mut points: Vec<[f32; D]> = ordinary(seed, n).into_iter().map(snap).collect();
    points.extend([f32::NAN, f32::INFINITY].map(|x| [x; D]));
    let items = dev.array(&points)?.enumerate();
    let cells = CellList::new(&items, |(_, point)| point, [(); D].map(|()| -0.9..1.0), radius)?;
    let mark = |(sorted, (given, _)): (Val<usize>, (Val<usize>, _))| {
        (lit(1usize), given * given, cells.order().at(sorted) - given)
    };
    let got = items.map(|(_, point)| cells.near(point).map(mark).fold(val((0usize, 0usize, 0usize)), add));
    let is_near = |a: [f32; D], b: [f32; D]| {
        (0..D).fold(0.0, |sum, k| (a[k] - b[k]).mul_add(a[k] - b[k], sum)) <= radius * radius
    };
    let all_pairs = |&a: &[f32; D]| {
        (0..n).filter(|&j| is_near(a, points[j])).fold((0, 0, 0), |sum, j| (sum.0 + 1, sum.1 + j * j, 0))
    };
    assert_same(&got.to_vec()?, &points.iter().map(all_pairs).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_cell_list_finds_what_all_pairs_do() {
    let cases = || (any::<u64>(), 0..600usize, prop_oneof![0.001..0.3f32, Just(0.1), Just(0.19), 1.0..3.0f32]);
    property(10, cases(), |dev, (seed, n, radius)| match dev.name() {
        "cpu" => [check_cells::<1>, check_cells::<2>, check_cells::<3>]
            .iter()
            .try_for_each(|check| check(dev, seed, n, radius)),
        _ => check_cells::<3>(dev, seed, n, radius),
    });
    let points = device::cpu().full(3, [0.0f32; 2]);
    assert_fails_here(CellList::new(&points, |p| p, [0.0..1.0, 0.0..1.0], 0.0), InvalidArgument, "radius");
    assert_fails_here(CellList::new(&points, |p| p, [0.0..1.0, 1.0..1.0], 0.1), InvalidArgument, "axis 1");
}

#[test]
fn a_dam_breaks_and_stays_in_its_tank() -> Result<()> {
    let water = Fluid::<f32, 2>::new([2.0, 1.0], 0.04, 9.81)?;
    let column = water.block(&device::cpu(), [0.4, 0.8]);
    let energy = |particles: &[Body<f32, 2>]| -> f32 {
        particles
            .iter()
            .map(|p| p.mass * (9.81 * p.position[1] + 0.5 * (p.velocity[0].powi(2) + p.velocity[1].powi(2))))
            .sum()
    };
    let (start, later) = (column.to_vec()?, water.advance(&column, 0.35)?.to_vec()?);
    let front = later.iter().map(|particle| particle.position[0]).fold(0.0, f32::max);
    // Ritter's front, which no friction holds back, moves at 2 √(g h).
    assert!(later.len() == 200 && front > 1.1 && front < 0.4 + 0.35 * 2.0 * (9.81f32 * 0.8).sqrt(), "{front}");
    assert!((0.8..1.03).contains(&(energy(&later) / energy(&start))), "{} of {}", energy(&later), energy(&start));
    assert!(later.iter().all(|particle| particle.position.iter().all(|&x| x > 0.0)));

    let early = |dev: &Device| water.advance(&water.block(dev, [0.4, 0.8]), 0.01)?.to_vec();
    let want = early(&device::cpu())?;
    each_device(|dev| early(dev).map(|found| assert_same(&found, &want)));
    assert_fails_here(Fluid::new([1.0, 0.0], 0.1, 9.81), InvalidArgument, "finite and positive");
    assert_fails_here(water.advance(&column, -1.0), InvalidArgument, "not -1");
    assert_fails_here(water.sound_speed(1.0).advance(&column, 0.3), InvalidArgument, "raise `sound_speed`");
    Ok(())
}

#[test]
fn still_water_keeps_its_depth_in_three_dimensions() -> Result<()> {
    let water = Fluid::<f64, 3>::new([0.3, 0.3, 0.5], 0.05, 9.81)?.viscosity(0.5);
    let settled = water.advance(&water.block(&device::cpu(), [0.3, 0.3, 0.4]), 0.3)?;
    let height = settled.map(|particle| particle.position[2]).mean().get()?;
    assert!((height - 0.2f64).abs() < 0.005, "{height}");
    Ok(())
}

#[test]
fn a_long_sum_over_sources_keeps_its_later_terms() {
    // One chain of these is off by 0.4%.
    let n = (1 << 19) + 3;
    each_device(|dev| {
        let tenths = dev.full(n, 0.1f32).eval()?;
        let with = source_sums(&dev.full([], 1f32), &tenths, |x, y| x * y).get()?;
        assert!((f64::from(with) / (0.1 * n as f64) - 1.0).abs() < 2e-5, "{with}");
        Ok(())
    });
}

#[test]
fn neighbours_and_gravity_do_not_depend_on_the_units() -> Result<()> {
    let dev = device::cpu();
    for unit in [1e-30, 5e-23, 1.0, 1e30f32] {
        let points = dev.array(&[0.0, 0.99, 2.0].map(|x| [x * unit]))?;
        let cells = CellList::new(&points, |point| point, [0.0..2.0 * unit; 1], unit)?;
        assert_eq!(points.map(|point| cells.near(point).count()).to_vec()?, [2, 2, 1], "in the unit {unit}");
    }
    let stars = dev.array(&[0.0, 4e20f32].map(|x| Body { position: [x], velocity: [0.0], mass: 1.25e30 }))?;
    let [pull] = pair_sums(&stars, gravity(3e20)).get_at(0)?;
    assert!((pull / 4e-12 - 1.0).abs() < 1e-5, "{pull}");
    Ok(())
}

#[test]
fn a_fluid_counts_whole_spacings_and_refuses_what_it_cannot_hold() -> Result<()> {
    let dev = device::cpu();
    let canal = Fluid::<f32, 2>::new([100.0, 1.0], 0.001, 9.81)?;
    assert_eq!(canal.block(&dev, [100.0, 0.001]).len(), 100_000);
    assert_fails_here(canal.block(&dev, [f32::NAN, 1.0]).to_vec(), InvalidArgument, "not a number");
    let nebula = Fluid::<f32, 3>::new([1e11; 3], 1e10, 9.81)?;
    assert_fails_here(nebula.advance(&nebula.block(&dev, [3e10; 3]), 1e3), InvalidArgument, "other units");
    Ok(())
}
