//! Pipelines that are traced once.

use std::cell::Cell;

use foldwork::ErrorKind::{IndexOutOfBounds, InvalidArgument, MixedDevices, ShapeMismatch};
use foldwork::prelude::*;

use crate::support::*;

#[test]
fn a_prepared_pipeline_is_the_same_pipeline_without_the_tracing() {
    on(&own_cpu(), |dev| {
        let (traces, fixed) = (Cell::new(0), dev.range(100).map(|i| costly(i.cast())));
        let pipeline = |x: &Array<f32>| {
            let total = x.sum();
            let scaled = zip(x, &fixed).map(|(x, fixed)| {
                traces.set(traces.get() + 1);
                x * fixed / total.val()
            });
            scaled.scan(0.0, add).reshape([10, 10])
        };
        let prepared = dev.full(100, 0.0).prepare(pipeline);
        for seed in 0..3 {
            let x = dev.array(&ordinary::<f32>(seed, 100))?;
            let (before, found) = (traces.get(), prepared.apply(&x + 1.0));
            assert_eq!(traces.get(), before);
            assert_eq!(passes(dev, || found.eval())?, 2);
            assert_same(&found.to_vec()?, &pipeline(&(&x + 1.0)).to_vec()?);
        }
        let x = dev.array(&[1, 2])?;
        assert_eq!(x.prepare(Array::clone).apply(&x + 1).to_vec()?, [2, 3]);
        assert_eq!(x.prepare(|_| dev.range(1)).apply(&x).to_vec()?, [0]);
        assert_eq!(x.prepare(|x| x.clone().with_slice(..1, dev.full(1, 9))).apply(&x).to_vec()?, [9, 2]);
        assert_eq!(x.to_vec()?, [1, 2]);
        Ok(())
    });
}

#[test]
fn misusing_a_prepared_pipeline_is_an_error() {
    let (dev, other) = (foldwork::device::cpu(), imitation(|_| ()));
    let (x, table) = (dev.range(3), dev.array(&[1, 2, 3]).unwrap());
    let look_up = x.prepare(|x| table.gather(x));
    assert_fails_here(look_up.apply(dev.range(4)).to_vec(), ShapeMismatch, "prepared for the shape [3]");
    assert_fails_here(look_up.apply(other.range(3)).to_vec(), MixedDevices, "two devices");
    assert_fails(look_up.apply(&x + 1).to_vec(), IndexOutOfBounds, "length of 3");
    assert_fails(look_up.apply(zip(&x, dev.range(2)).unzip().0).to_vec(), ShapeMismatch, "[3] and [2]");
    assert_fails_here(x.prepare(|x| x.filter(|i| i.gt(0))).apply(&x).to_vec(), InvalidArgument, "has no data");
}

#[test]
fn a_prepared_pipeline_may_update_an_array_that_it_owns() {
    on(&foldwork::device::cpu(), |dev| {
        let (base, other) = (dev.array(&[7; 4])?, dev.array(&[7; 4])?);
        let sliced = dev.range(2).prepare(move |x| base.with_slice(1..3, x + 1));
        let indexed = dev.range(2).prepare(move |x| other.with_indices(x, x));
        for (x, slice, indices) in [([0, 1], [7, 1, 2, 7], [0, 1, 7, 7]), ([3, 2], [7, 4, 3, 7], [7, 7, 2, 3])] {
            let x = dev.array(&x)?;
            assert_eq!([sliced.apply(&x).to_vec()?, indexed.apply(&x).to_vec()?], [slice, indices]);
        }
        Ok(())
    });
}
