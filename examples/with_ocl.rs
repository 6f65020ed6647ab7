//! A pipeline between two kernels of a program that uses `ocl`, in that program's context and queue. Nothing is copied.

#[path = "common/ocl_platform.rs"]
mod ocl_platform;

use foldwork::interop::ocl::{adopt, device, lend};
use foldwork::prelude::*;
use ocl::ProQue;
use ocl::core::ArgVal;

const SOURCE: &str = "
kernel void odd_numbers(global long* out) { out[get_global_id(0)] = 2 * get_global_id(0) + 1; }
kernel void negate(global const long* x, global long* out) { out[get_global_id(0)] = -x[get_global_id(0)]; }";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let n = 1 << 20;
    let program = ProQue::builder().platform(ocl_platform::best_platform()?).src(SOURCE).dims(n).build()?;
    let (queue, odd, out) = (program.queue(), program.create_buffer::<i64>()?, program.create_buffer::<i64>()?);
    let dev = device(queue)?;
    println!("device: {dev}");

    let negate = program.kernel_builder("negate").arg(None::<&ocl::Buffer<i64>>).arg(&out).build()?;
    // SAFETY: each buffer has `n` numbers. Nothing writes `odd` once it is adopted, and the lent array is only read.
    unsafe {
        program.kernel_builder("odd_numbers").arg(&odd).build()?.enq()?;
        let squares = adopt(&dev, &odd, queue)?.scan(0, add);
        lend(&squares, queue, |squares| {
            negate.set_arg_unchecked(0, ArgVal::mem(squares)).and_then(|()| negate.enq())
        })??;
    }
    let mut found = vec![0; n];
    out.read(&mut found).enq()?;
    assert!(found.into_iter().eq((1..=n as i64).map(|k| -k * k)));
    println!("ocl made {n} odd numbers, Foldwork summed them to squares, and ocl negated those");
    Ok(())
}
