//! Very long arrays. These need 5 GiB on each device, and run with `cargo test -- --ignored`.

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
