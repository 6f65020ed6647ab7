//! Chunks that are flattened and cut again. A GPU hands the parts over within one kernel.

use foldwork::prelude::*;
use foldwork::{DeviceKind, ErrorKind, Result};

use crate::support::{assert_fails, cramped, devices, each_device, each_quick_device, on, own_cpu, passes};

type Part = (u32, u8);

/// Each part depends on all those before it in its chunk.
fn running<const N: usize>(parts: [(Val<u32>, Val<u8>); N]) -> [(Val<u32>, Val<u8>); N] {
    let mut sum = lit(0u32);
    parts.map(|(wide, narrow)| {
        sum = sum * lit(31) + wide;
        (sum, narrow + sum.cast::<u8>())
    })
}

/// [`running`] over each `count` rows of `stride`, in plain Rust.
fn plain(parts: &mut [Part], count: usize, stride: usize) {
    for (rows, column) in (0..parts.len() / count / stride).flat_map(|rows| (0..stride).map(move |k| (rows, k))) {
        let mut sum = 0u32;
        for (wide, narrow) in parts[rows * count * stride + column..].iter_mut().step_by(stride).take(count) {
            sum = sum.wrapping_mul(31).wrapping_add(*wide);
            (*wide, *narrow) = (sum, narrow.wrapping_add(sum as u8));
        }
    }
}

fn pass<const N: usize>(parts: Array<Part>, stride: usize) -> Array<Part> {
    let len = parts.len();
    parts.reshape([len / stride, stride]).chunks_axis::<N>(0).map(running).flatten_axis(0).reshape(len)
}

/// Checks two passes with these strides, and returns how many ran.
fn twice<const N: usize, const M: usize>(dev: &Device, len: usize, [first, second]: [usize; 2]) -> Result<u64> {
    let mut want: Vec<Part> = crate::support::ordinary(1, len);
    let result = pass::<M>(pass::<N>(dev.array(&want)?, first), second).map(|(wide, narrow)| (wide, !narrow));
    plain(&mut want, N, first);
    plain(&mut want, M, second);
    let count = passes(dev, || result.eval())?;
    assert!(result.to_vec()?.into_iter().eq(want.into_iter().map(|(wide, narrow)| (wide, !narrow))));
    Ok(count)
}

#[test]
fn teams_of_any_size_and_stride_take_one_pass_on_a_gpu() {
    let with_room = devices().into_iter().map(|dev| (dev.kind() != DeviceKind::Cpu, dev));
    for (hands_over, dev) in with_room.chain(cramped().map(|dev| (false, dev))) {
        on(&dev, |dev| {
            let counts = [
                twice::<4, 4>(dev, 16 * 37, [1, 4])?,
                twice::<4, 4>(dev, 16 * 3 * 37, [1, 12])?,
                twice::<5, 8>(dev, 40 * 7 * 9, [7, 35])?,
                twice::<5, 8>(dev, 40 * 7 * 3 * 5, [7, 105])?,
                twice::<12, 7>(dev, 84 * 2 * 2, [2, 48])?,
            ];
            assert_eq!(counts, [if hands_over { 1 } else { 2 }; 5]);
            // These chunks do not cut across whole elements.
            assert_eq!(twice::<5, 8>(dev, 40 * 7 * 6, [7, 42])?, 2);
            Ok(())
        });
    }
}

#[test]
fn the_cpu_hands_over_within_short_blocks_of_a_large_array() -> Result<()> {
    let dev = &own_cpu();
    let counts = [
        twice::<4, 4>(dev, 16 * 3701, [1, 4])?,
        twice::<4, 4>(dev, 16 * 3 * 1001, [1, 12])?,
        twice::<5, 8>(dev, 40 * 7 * 3 * 55, [7, 105])?,
        twice::<12, 7>(dev, 84 * 40 * 21, [20, 480])?,
        twice::<4, 4>(dev, 16 * 4000 * 2, [4000, 16000])?,
    ];
    assert_eq!(counts, [1, 1, 1, 1, 2]);
    Ok(())
}

#[test]
fn passes_within_short_blocks_take_one_on_a_gpu() {
    fn thrice<const L: usize, const M: usize, const N: usize>(
        dev: &Device,
        len: usize,
        strides: [usize; 3],
    ) -> Result<u64> {
        let mut want: Vec<Part> = crate::support::ordinary(1, len);
        let result = pass::<N>(pass::<M>(pass::<L>(dev.array(&want)?, strides[0]), strides[1]), strides[2]);
        [L, M, N].into_iter().zip(strides).for_each(|(count, stride)| plain(&mut want, count, stride));
        let count = passes(dev, || result.eval())?;
        assert!(result.to_vec()? == want);
        Ok(count)
    }
    each_quick_device(|dev| {
        let counts = [
            thrice::<4, 4, 4>(dev, 64 * 37, [1, 4, 16])?,
            thrice::<10, 10, 10>(dev, 1000 * 3, [1, 10, 100])?,
            thrice::<16, 5, 7>(dev, 3 * 560 * 5, [3, 48, 240])?,
            thrice::<2, 3, 8>(dev, 96 * 50, [1, 4, 12])?,
        ];
        assert_eq!(counts, [if dev.kind() == DeviceKind::Cpu { 3 } else { 1 }; 4]);
        // These blocks are too long.
        assert_eq!(thrice::<4, 4, 4>(dev, 64 * 40, [40, 160, 640])?, if dev.kind() == DeviceKind::Cpu { 3 } else { 2 });
        // Only a real element may fault, and the group's last blocks do not exist.
        let shares = |parts: Array<Part>| parts.map(|(wide, narrow)| (1000 / wide + 1, narrow));
        let thrice = |first: u32| {
            let parts = pass::<4>(dev.range(64 * 3).map(|k| (k.cast::<u32>() + first, lit(0u8))), 1);
            let cut = parts
                .reshape([48, 4])
                .chunks_axis::<4>(0)
                .map(|parts| parts.map(|(wide, narrow)| (1000 / wide + 1, narrow)));
            drop(parts);
            shares(pass::<4>(cut.flatten_axis(0).reshape(64 * 3), 16))
        };
        thrice(1).to_vec()?;
        assert_fails(thrice(0).eval(), ErrorKind::DivisionByZero, "zero");
        Ok(())
    });
}

#[test]
fn what_is_held_is_stored_and_faults_are_reported() {
    each_device(|dev| {
        let source = dev.array(&crate::support::ordinary::<Part>(1, 16 * 37))?;
        let between = pass::<4>(source.clone(), 1);
        assert_eq!(passes(dev, || pass::<4>(between.clone(), 4).eval())?, 2);
        assert_eq!(passes(dev, || between.eval())?, 0);

        let faulty = source.enumerate().map(|(i, (wide, narrow))| (wide / i.cast::<u32>(), narrow));
        assert_fails(pass::<4>(pass::<4>(faulty, 1), 4).to_vec(), ErrorKind::DivisionByZero, "zero");
        Ok(())
    });
}
