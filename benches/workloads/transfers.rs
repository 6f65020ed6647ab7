//! The workloads that copy between the host and the device.

use std::cell::RefCell;
use std::rc::Rc;

use foldwork::Result;
use foldwork::prelude::*;

use super::{Run, checked, uniform};

pub fn upload(dev: &Device, n: usize) -> Result<Run> {
    let (dev, xs) = (dev.clone(), Rc::new(uniform::<f32>(n, 1)));
    let sent = xs.clone();
    checked(move || dev.array(&sent)?.eval(), |a| a.to_vec().map(|found| assert!(found == *xs, "upload is wrong")))
}

/// Times `read` into memory that exists already, which must then hold `wanted`.
fn reading(wanted: &[f32], read: impl Fn(&mut [f32]) -> Result<()> + 'static) -> Result<Run> {
    let out = Rc::new(RefCell::new(vec![0.0; wanted.len()]));
    let found = out.clone();
    checked(
        move || read(&mut out.borrow_mut()),
        |()| {
            assert!(*found.borrow() == wanted, "a read is wrong");
            Ok(())
        },
    )
}

pub fn download(dev: &Device, n: usize) -> Result<Run> {
    let xs = uniform::<f32>(n, 1);
    let a = dev.array(&xs)?;
    reading(&xs, move |out| a.read_into(out))
}

/// On a GPU it takes about as long as copying its element one way. On a CPU it is cut short.
fn logistic(dev: &Device) -> impl Fn(Val<f32>) -> Val<f32> + Copy + use<> {
    let rounds = if dev.is_gpu() { 256 } else { 1 };
    move |x| Seq::<Val<u32>>::range(0, rounds).fold(x, |x: Val<f32>, _| (0..4).fold(x, |x, _| 3.7 * x * (1.0 - x)))
}

pub fn round_trip(dev: &Device, n: usize) -> Result<Run> {
    let (dev, xs, f) = (dev.clone(), uniform::<f32>(n, 1), logistic(dev));
    reading(&dev.chunked(&xs).map(f).to_vec()?, move |out| dev.array(&xs)?.map(f).read_into(out))
}

pub fn round_trip_chunked(dev: &Device, n: usize) -> Result<Run> {
    let (dev, xs, f) = (dev.clone(), uniform::<f32>(n, 1), logistic(dev));
    reading(&dev.array(&xs)?.map(f).to_vec()?, move |out| dev.chunked(&xs).map(f).read_into(out))
}
