//! The size at which a GPU overtakes the CPU, and that at which a device overtakes plain Rust.

use foldwork::Device;

use crate::median_ms;
use crate::workloads::Workload;

/// The GPU's time, and that with an upload of as many bytes as the inputs have and a download of as many as the results.
fn gpu_times(workload: &Workload, gpu: &Device, n: usize) -> [f64; 2] {
    let (mut run, cost) = (workload.on(gpu, n), (workload.cost)(n as f64));
    let [inputs, mut results] = [cost.read, cost.written].map(|bytes| vec![1u8; bytes as usize]);
    let stored = gpu.array(&results).expect("there is room");
    let alone = median_ms(5, &mut run.call);
    let with_copies = median_ms(5, &mut || {
        drop(gpu.array(&inputs).expect("there is room"));
        (run.call)();
        stored.read_into(&mut results).expect("it has the length");
    });
    [alone, with_copies]
}

/// Without copies and with them, the size from which `gpu` is quicker than Foldwork's CPU.
pub fn overtaking_sizes(workload: &Workload, gpu: &Device) -> [Option<usize>; 2] {
    first_wins(workload, |n| {
        (median_ms(5, &mut workload.on(&foldwork::device::cpu(), n).call), gpu_times(workload, gpu, n))
    })
}

/// The size from which Foldwork's CPU is quicker than the rayon peer on one thread, and those for `gpu`.
pub fn paying_sizes(workload: &Workload, gpu: &Device) -> [Option<usize>; 3] {
    let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("a thread can start");
    first_wins(workload, |n| {
        let plain = alone.install(|| median_ms(5, &mut workload.by_peer("rayon", n).call));
        let [without, with] = gpu_times(workload, gpu, n);
        (plain, [median_ms(5, &mut workload.on(&foldwork::device::cpu(), n).call), without, with])
    })
}

/// `times` gives that of a rival and those of the others. For each of those, the first of the doubling sizes from which it is
/// quicker. The search ends when all have won at two sizes in a row, or at the size of the CPU's benchmark.
fn first_wins<const N: usize>(workload: &Workload, times: impl Fn(usize) -> (f64, [f64; N])) -> [Option<usize>; N] {
    let ([least, most, _], mut since) = (workload.sizes, [None; N]);
    for n in std::iter::successors(Some(least), |n| Some(2 * n)).take_while(|&n| n <= most) {
        let (rival, others) = times(n);
        for (since, time) in since.iter_mut().zip(others) {
            *since = (time < rival).then(|| since.unwrap_or(n));
        }
        if since.iter().all(|since| since.is_some_and(|since| since < n)) {
            break;
        }
    }
    since
}
