//! Every scalar operation, in each way that the CPU has for few lanes.

use foldwork::__derive::{Handle, Ty};
use foldwork::prelude::*;
use foldwork::testing::awkward_vec;
use foldwork_core::internal::ir::Primitive;
use foldwork_core::with_type;

use crate::operations::{OPERATIONS, Operation};

fn from_word(word: Val<u64>, ty: Ty) -> Handle {
    match ty {
        Ty::F32 => Val::<f32>::from_bits(word.cast()).handle(),
        Ty::F64 => Val::<f64>::from_bits(word).handle(),
        _ => word.handle().cast(ty),
    }
}

/// All NaNs have one word.
fn to_word(value: Handle, ty: Ty) -> Val<u64> {
    match ty {
        Ty::F32 => Val::<f32>::from_handle(value).to_bits().cast(),
        Ty::F64 => Val::<f64>::from_handle(value).to_bits(),
        _ => Val::from_handle(value.cast(ty.unsigned()).cast(Ty::U64)),
    }
}

/// The operation's arguments, and its result in plain Rust.
fn cases(op: &Operation, count: usize) -> (Vec<[u64; 3]>, Vec<u64>) {
    let words =
        |seed| with_type!(op.args[0], T => Vec::from_iter(awkward_vec::<T>(seed, count).into_iter().map(T::to_word)));
    let [a, b, c] = [1, 2, 3].map(words);
    let args = Vec::from_iter((0..count).map(|k| [a[k], if op.divides && b[k] == 0 { 1 } else { b[k] }, c[k]]));
    let result = |args: &[u64; 3]| match ((op.host)(&args[..op.args.len()]), op.result) {
        (word, Ty::F32) if f32::from_word(word).is_nan() => f32::NAN.to_word(),
        (word, Ty::F64) if f64::from_word(word).is_nan() => f64::NAN.to_word(),
        (word, _) => word,
    };
    let results = args.iter().map(result).collect();
    (args, results)
}

/// Runs each operation in a loop of one round, on so many `launches` of this many `lanes`.
pub fn check_each_operation(dev: &Device, launches: usize, lanes: usize) {
    for op in OPERATIONS.iter() {
        let (args, results) = cases(op, launches * lanes);
        for (args, results) in args.chunks(lanes).zip(results.chunks(lanes)) {
            let found = dev.array(args).unwrap().map(|words| {
                Seq::<Val<u64>>::range(0, 1).fold(0, |_: Val<u64>, round| {
                    let operands =
                        Vec::from_iter(words.iter().zip(&op.args).map(|(&word, &ty)| from_word(word ^ round, ty)));
                    to_word((op.traced)(&operands), op.result)
                })
            });
            assert_eq!(
                found.to_vec().unwrap(),
                results,
                "{} of {:?} to {:?} at {args:x?} on {dev}",
                op.name,
                op.args,
                op.result
            );
        }
    }
}

#[test]
fn each_operation_on_the_narrow_tapes() {
    for cpu in foldwork_cpu::Cpu::variants() {
        let dev = Device::new(std::sync::Arc::new(cpu));
        check_each_operation(&dev, 6, 1);
        check_each_operation(&dev, 3, 13);
    }
}
