//! Very long arrays. Those that need 5 GiB on each device run with `cargo test --workspace -- --ignored`.

use crate::support::*;

#[test]
#[ignore = "large"]
fn lengths_are_64_bits() {
    each_device(|dev| {
        assert_eq!(dev.full((1 << 31) + 5, 1u64).sum().get()?, 2_147_483_653);
        assert_eq!(dev.range((1 << 32) + 9).max().get()?, (1 << 32) + 8);
        Ok(())
    });
}

#[test]
#[ignore = "large"]
fn byte_offsets_are_64_bits() {
    each_device(|dev| {
        let ramp = dev.range((1 << 30) + 2).map(|i| i.cast::<u32>()).eval()?;
        assert_eq!(dev.full(1, (1 << 30) + 1).map(|i| ramp.at(i)).to_vec()?, [1_073_741_825]);
        assert_eq!(ramp.argmax().get()?, (1 << 30) + 1);
        Ok(())
    });
}

/// On CUDA, this many tiles reach the fourth level of the look-back.
#[test]
#[ignore = "large"]
fn a_long_scan_has_the_one_grouping() {
    const LEN: usize = (1 << 27) + 123_457;
    let want = tree_fold(&prefixes(&(0..LEN as u64).collect::<Vec<_>>(), 5, hash)[1..], 0, hash);
    each_device(|dev| {
        let sums = dev.range(LEN).map(|i| i.cast::<u64>()).scan(5, traced_hash);
        assert_eq!(sums.fold(0, traced_hash).get()?, want);
        Ok(())
    });
}

/// Outputs of this size are written past the cache, in whole lines. Here most rows start inside one.
#[test]
fn the_cpu_writes_a_large_result_whole() {
    const SHAPE: [usize; 2] = [4099, 4099];
    let (dev, len) = (foldwork::device::cpu(), SHAPE[0] * SHAPE[1]);
    let ramp = dev.range(len).reshape(SHAPE).eval().unwrap();
    let before =
        ramp.sliding_map(foldwork::Boundary::Constant(7), |[[_, _, _], [w, c, _], [_, _, _]]| (w, c.cast::<u8>()));
    let want = |k: usize| (if k.is_multiple_of(SHAPE[1]) { 7 } else { k - 1 }, k as u8);
    assert!(before.to_vec().unwrap().into_iter().eq((0..len).map(want)));
    let sums = ramp.reshape(len).scan(0, foldwork::add).to_vec().unwrap();
    assert!(sums.into_iter().eq((0..len).map(|k| k * (k + 1) / 2)));
}
