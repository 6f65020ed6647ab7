//! Queues and buffers of `ocl`.

use foldwork::ErrorKind::*;
use foldwork::interop::ocl::{adopt, device, lend, lend_mut};
use foldwork::prelude::*;
use ocl::core::ArgVal;
use ocl::{Buffer, ProQue, Queue, flags};

use crate::support::{assert_fails, assert_fails_here};

/// Copies slowly, so that work which is not ordered after it would overtake it.
const SOURCE: &str = "
kernel void copy(global const uint* x, global uint* out, uint rounds, float one) {
    float delay = 0;
    for (uint k = 0; k < rounds; k++) delay *= one + k;
    out[get_global_id(0)] = x[get_global_id(0)] + (uint)delay;
}";

fn program(n: usize) -> ProQue {
    // Drivers may not be started by two threads at once, and Foldwork takes care of that.
    println!("beside {:?}", foldwork::device::all());
    ProQue::builder().platform(crate::ocl_platform::best_platform().unwrap()).src(SOURCE).dims(n).build().unwrap()
}

#[test]
fn two_queues_share_buffers_in_order() -> Result<(), Box<dyn std::error::Error>> {
    let n = 10_007;
    let program = program(n);
    let (theirs, ours) = (program.queue(), Queue::new(program.context(), program.device(), None)?);
    let dev = device(&ours)?;
    println!("on {dev}");
    drop(ours);
    let rounds: u32 = if dev.is_gpu() { 1_000_000 } else { 3000 };
    let none = None::<&Buffer<u32>>;
    let copy = program.kernel_builder("copy").arg(none).arg(none).arg(rounds).arg(1f32).build()?;
    // The later rounds compile nothing, so only the ordering holds them back.
    for round in 1..4 {
        let (buffer, mut back) = (program.create_buffer::<u32>()?, dev.full(n, 0u32));
        let slow = |i: Val<usize>| {
            Seq::<Val<u32>>::range(0, rounds).fold(i.cast::<f32>(), |x: Val<f32>, _| x.mul_add(1.0, 0.0))
        };
        // SAFETY: each buffer has `n` numbers, and all work on lent ones is put on their queue.
        let (adopted, bytes) = unsafe {
            let run = |from: ArgVal, to: ArgVal| {
                copy.set_arg_unchecked(0, from).and(copy.set_arg_unchecked(1, to)).and_then(|()| copy.enq())
            };
            let ramp = dev.range(n).map(|i| slow(i).cast::<u32>() * round);
            lend(&ramp, theirs, |ramp| run(ArgVal::mem(ramp), ArgVal::mem(&buffer)))??;
            // This reuses the ramp's buffer, which is safe only after the other queue has read it.
            drop(ramp);
            drop(dev.full(n, 7u32).store()?);
            lend_mut(&mut back, theirs, |back| run(ArgVal::mem(&buffer), ArgVal::mem(back)))??;
            let bytes = dev.stats().bytes_allocated;
            (adopt(&dev, &buffer, theirs)?, dev.stats().bytes_allocated - bytes)
        };
        drop(buffer);
        assert!(zip(adopted, back).to_vec()?.into_iter().eq((0..n as u32).map(|i| (i * round, i * round))));
        assert_eq!(bytes, 0);
    }
    Ok(())
}

#[test]
fn what_cannot_be_shared_is_an_error() -> Result<(), Box<dyn std::error::Error>> {
    let [program, stranger] = [4, 4].map(program);
    let (dev, queue) = (device(program.queue())?, program.queue());
    let unordered = Queue::new(program.context(), program.device(), Some(flags::QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE))?;
    assert_fails_here(device(&unordered), InvalidArgument, "in order");
    let blind = program.buffer_builder::<u32>().flags(flags::MEM_WRITE_ONLY).build()?;
    // SAFETY: no work is started.
    unsafe {
        assert_fails_here(adopt(&dev, &blind, queue), InvalidArgument, "forbid reading");
        assert_fails(lend(&dev.array(&[1u32])?, stranger.queue(), |_| ()), Driver, "one context");
    }
    Ok(())
}
