//! Each scalar operation, on every pair of some awkward numbers and on random bits.

use foldwork::prelude::*;

use super::Check;

const PAIRS: usize = 20_000;

/// Every pair of the `awkward` words, and then random ones.
fn pairs(awkward: impl Iterator<Item = u64>) -> Vec<[u64; 2]> {
    let (awkward, mut rng) = (Vec::from_iter(awkward), fastrand::Rng::with_seed(1));
    let all = awkward.iter().flat_map(|&x| awkward.iter().map(move |&y| [x, y]));
    all.chain(std::iter::repeat_with(|| [rng.u64(..), rng.u64(..)])).take(PAIRS).collect()
}

/// A check of some expressions in `x` and `y`, which are made of words and turned back into words.
macro_rules! table {
    ($name:expr, $pairs:expr, $from:expr, $to:expr, |$x:ident, $y:ident| [$($expression:expr),* $(,)?]) => {{
        let (pairs, names) = ($pairs, [$(stringify!($expression)),*]);
        let operands = pairs.clone();
        Check {
            name: $name,
            run: Box::new(move |dev| {
                let all = |words: [Val<u64>; 2]| {
                    let [$x, $y] = words.map($from);
                    [$($expression),*].map($to)
                };
                Ok(dev.array(&pairs)?.map(all).to_vec()?.into_flattened())
            }),
            place: Box::new(move |k| format!("`{}` of the bits {:x?}", names[k % names.len()], operands[k / names.len()])),
        }
    }};
}

macro_rules! floats {
    ($T:ident, $Bits:ident) => {{
        let tiny = $T::from_bits(1);
        let edges = [
            0.0,
            tiny,
            $T::MIN_POSITIVE - tiny,
            $T::MIN_POSITIVE,
            1.0 + $T::EPSILON,
            3e9,
            1e19,
            $T::MAX,
            $T::INFINITY,
            $T::NAN,
        ];
        let sizes = edges.into_iter().chain((1..30).map(|k| (k * k * k) as $T / 250.0)).chain([0.5, 1.0, 2.5]);
        let pairs = pairs(sizes.flat_map(|x| [x, -x]).map(|x| x.to_bits().into()));
        let from = |word: Val<u64>| Val::<$T>::from_bits(word.cast::<$Bits>());
        // All NaNs count as one value.
        let to = |x: Val<$T>| select::<Val<u64>>(x.is_nan(), u64::MAX, x.to_bits().cast::<u64>());
        let name = |what| format!("{} {what}", stringify!($T));
        [
            table!(name("arithmetic"), pairs.clone(), from, to, |x, y| [
                x + y,
                x - y,
                x * y,
                x / y,
                x % y,
                x * y + x,
                x.mul_add(y, x),
                x.sqrt(),
                x.min(y),
                x.max(y),
                x.minimum(y),
                x.copysign(y),
                x.floor(),
                x.ceil(),
                x.trunc(),
                x.round(),
                x.round_ties_even(),
                x.lt(y).cast(),
                x.ne(y).cast(),
                x.cast::<f32>().cast(),
                x.cast::<i8>().cast(),
                x.cast::<u32>().cast(),
                x.cast::<i64>().cast(),
                x.cast::<u64>().cast(),
            ]),
            table!(name("elementary functions"), pairs, from, to, |x, y| [
                x.exp(),
                x.exp2(),
                x.exp_m1(),
                x.ln(),
                x.ln_1p(),
                x.log2(),
                x.log10(),
                x.powf(y),
                x.cbrt(),
                x.hypot(y),
                x.sin(),
                x.cos(),
                x.tan(),
                x.asin(),
                x.acos(),
                x.atan(),
                x.atan2(y),
                x.sinh(),
                x.cosh(),
                x.tanh(),
                x.asinh(),
                x.acosh(),
                x.atanh(),
                x.erf(),
                x.logistic(),
                x.softplus(),
                x.log_add_exp(y),
            ]),
        ]
    }};
}

macro_rules! integers {
    ($($T:ident)*) => {[$({
        let edges = [0, 1, 2, 7, $T::BITS as $T, $T::MAX / 2, $T::MAX, $T::MIN];
        let pairs = pairs(edges.into_iter().flat_map(|x| [x as u64, !x as u64]));
        table!(format!("{} arithmetic", stringify!($T)), pairs, Val::cast::<$T>, Val::cast::<u64>, |x, y| [
            x + y, x - y, x * y, x / (y | 1), x % (y | 1), x << y, x >> y, x & !y, x ^ y, x.min(y), x.lt(y).cast(), x.saturating_add(y),
            x.count_ones().cast(), x.leading_zeros().cast(), x.cast::<f32>().to_bits().cast(),
        ])
    }),*]};
}

pub fn checks() -> impl Iterator<Item = Check> {
    floats!(f32, u32).into_iter().chain(floats!(f64, u64)).chain(integers!(i8 u16 i32 u32 i64 u64))
}
