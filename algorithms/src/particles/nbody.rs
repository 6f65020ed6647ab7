//! Sums over all pairs, and the leapfrog method.

use foldwork::extend::invalid_argument;
use foldwork::{Array, Components, Element, Error, Float, Result, Seq, Val, add, cond, lit, val, zip};

use super::{Body, BodyVal, advanced, difference, dot_onto};
use crate::floats::{constant, tiny, to_f64, width};
use crate::units::unit_of;

/// A sum of up to this many `f32` terms is one chain. Each addition rounds, and a chain of 2^24 ones stops growing.
const MAX_CHAIN: usize = 1 << 18;

fn zero<T: Float, V: Components<T>>() -> V {
    V::from_components(&vec![constant(0.0); width::<V>()])
}

fn is_too_long<T: Float>(count: usize) -> bool {
    size_of::<T>() == 4 && count > MAX_CHAIN
}

/// The sum of `count` terms, in blocks of about the root of that. It is still one loop, which a GPU can tile.
fn sum_in_blocks<T: Float, V: Components<T>>(terms: Seq<V>, count: usize) -> V {
    let last = count.isqrt().next_power_of_two() - 1;
    let zero = zero::<T, V>();
    let step = |(total, block): (V, V), (position, term): (Val<usize>, V)| {
        let block = add(block, term);
        cond::<(V, V), _, _>((position & last).eq(last), || (add(total, block), zero), || (total, block))
    };
    let (total, block) = terms.enumerate().fold::<(V, V), _>((zero, zero), step);
    add(total, block)
}

/// For each of `targets`, the sum of `pair(it, source)` over all the `sources`, in their order. In `f32`, more than 2^18
/// are summed in blocks, so that the later ones are not lost to rounding.
///
/// A GPU shares each tile of the sources within a group of threads. Inside [`fast_math`](foldwork::fast_math) it also
/// fuses the additions and uses its quick square root. Store the sources first, or each may be computed for every pair.
#[track_caller]
pub fn source_sums<A: Element, B: Element, T: Float, V: Components<T>, const R: usize>(
    targets: &Array<A, R>,
    sources: &Array<B>,
    pair: impl Fn(A::Val, B::Val) -> V,
) -> Array<V::Host, R> {
    targets.map::<V, _>(|target| {
        let terms = sources.seq().map::<V, _>(|source| pair(target, source));
        if is_too_long::<T>(sources.len()) {
            return sum_in_blocks(terms, sources.len());
        }
        terms.fold::<V, _>(zero::<T, V>(), add)
    })
}

/// For each of `items`, the sum of `pair(it, other)` over all the others, added as in [`source_sums`].
///
/// Where an item does nothing to itself, as in softened gravity, [`source_sums`] gives the same and need not skip it.
///
/// ```
/// # use foldwork::particles::pair_sums;
/// let charges = foldwork::device::best()?.array(&[0.0f32, 1.0, 2.0])?;
/// assert_eq!(pair_sums(&charges, |x, other| 1.0 / (x - other).abs()).to_vec()?, [1.5, 2.0, 1.5]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn pair_sums<E: Element, T: Float, V: Components<T>>(
    items: &Array<E>,
    pair: impl Fn(E::Val, E::Val) -> V,
) -> Array<V::Host> {
    items.enumerate().map::<V, _>(|(index, own)| {
        if u32::try_from(items.len()).is_err() {
            invalid_argument(format!("{} items are too many for a sum over all their pairs", items.len()));
        }
        if is_too_long::<T>(items.len()) {
            let term = |(position, other): (Val<usize>, E::Val)| {
                cond::<V, _, _>(position.eq(index), zero::<T, V>, || pair(own, other))
            };
            return sum_in_blocks(items.seq().enumerate().map::<V, _>(term), items.len());
        }
        // Counting down to the item itself costs a GPU one comparison for each pair.
        let step = |(sum, before): (V, Val<u32>), other| {
            (cond::<V, _, _>(before.eq(lit(0)), || sum, || add(sum, pair(own, other))), before - lit(1))
        };
        items.seq().fold((zero::<T, V>(), index.cast::<u32>()), step).0
    })
}

/// The acceleration of one body toward another, for [`pair_sums`] or [`source_sums`]. Newton's constant is 1, and the square of `softening`
/// is added to that of each distance.
pub fn gravity<T: Float, const D: usize>(softening: T) -> impl Fn(BodyVal<T, D>, BodyVal<T, D>) -> [Val<T>; D] + Copy {
    // No distance is below the softening. So if that is large, as in a galaxy in metres, it gives a unit in which their
    // squares and cubes stay within range.
    let unit = unit_of(to_f64(softening));
    let scale = (unit.is_finite() && unit > tiny::<T>().powf(-0.125)).then(|| T::of(unit.recip()));
    let softening = scale.map_or(softening, |scale| softening * scale);
    move |own, other| {
        let scaled = |x: Val<T>| scale.map_or(x, |scale| x * scale);
        let toward = difference(other.position, own.position).map(scaled);
        let inverse = dot_onto(val(softening * softening), toward, toward).sqrt().recip();
        let strength = (scaled(scaled(other.mass)) * inverse) * (inverse * inverse);
        toward.map(|component| component * strength)
    }
}

/// The bodies after `steps` drift-kick-drift steps of length `dt`. The method is symplectic and of order 2, if the
/// accelerations do not depend on the velocities. They must come in the order of the bodies. It calls
/// `accelerations` in each step, and does not wait for a GPU.
///
/// ```
/// # use foldwork::particles::{Body, gravity, leapfrog, pair_sums};
/// let star = |side: f64| Body { position: [side, 0.0], velocity: [0.0, 0.5 * side], mass: 1.0 };
/// let binary = foldwork::device::best()?.array(&[star(1.0), star(-1.0)])?;
/// let half_a_turn = leapfrog(&binary, std::f64::consts::TAU / 500.0, 500, |bodies| pair_sums(bodies, gravity(0.0)))?;
/// assert!((half_a_turn.to_vec()?[0].position[0] + 1.0).abs() < 1e-4);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn leapfrog<T: Float, const D: usize>(
    bodies: &Array<Body<T, D>>,
    dt: T,
    steps: usize,
    accelerations: impl Fn(&Array<Body<T, D>>) -> Array<[T; D]>,
) -> Result<Array<Body<T, D>>> {
    if let Some(cause) = bad_step(dt) {
        return Err(Error::invalid_argument(cause));
    }
    let mut bodies = bodies.clone();
    for _ in 0..steps {
        let midway = drifted(&bodies, dt).store()?;
        bodies = kicked_and_drifted(&midway, accelerations(&midway), dt).store()?;
    }
    Ok(bodies)
}

/// One step of [`leapfrog`], as a lazy array. In an [`evolve`](foldwork::evolve), the host does no work for each step.
///
/// ```
/// # use foldwork::particles::{Body, gravity, leapfrog_step, pair_sums};
/// let star = |side: f32| Body { position: [side, 0.0], velocity: [0.0, 0.5 * side], mass: 1.0 };
/// let (binary, dt) = (foldwork::device::best()?.array(&[star(1.0), star(-1.0)])?, std::f32::consts::TAU / 500.0);
/// let later = foldwork::evolve(500, binary, |_, stars| leapfrog_step(&stars, dt, |stars| pair_sums(stars, gravity(0.0))));
/// assert!((later.to_vec()?[0].position[0] + 1.0).abs() < 1e-3);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn leapfrog_step<T: Float, const D: usize>(
    bodies: &Array<Body<T, D>>,
    dt: T,
    accelerations: impl FnOnce(&Array<Body<T, D>>) -> Array<[T; D]>,
) -> Array<Body<T, D>> {
    let midway = drifted(bodies, dt);
    // A later read meets any failure again.
    let midway = midway.store().unwrap_or(midway);
    kicked_and_drifted(&midway, accelerations(&midway), dt)
}

fn bad_step<T: Float>(dt: T) -> Option<String> {
    (!dt.is_finite()).then(|| format!("the time step is {dt:?}, but it must be finite"))
}

/// The bodies after half of `dt`.
#[track_caller]
fn drifted<T: Float, const D: usize>(bodies: &Array<Body<T, D>>, dt: T) -> Array<Body<T, D>> {
    bodies.map(|body| {
        bad_step(dt).into_iter().for_each(invalid_argument);
        BodyVal { position: advanced(body.position, val(dt * T::of(0.5)), body.velocity), ..body }
    })
}

#[track_caller]
fn kicked_and_drifted<T: Float, const D: usize>(
    bodies: &Array<Body<T, D>>,
    accelerations: Array<[T; D]>,
    dt: T,
) -> Array<Body<T, D>> {
    let kicked = zip(bodies, accelerations)
        .map(|(body, acceleration)| BodyVal { velocity: advanced(body.velocity, val(dt), acceleration), ..body });
    drifted(&kicked, dt)
}
