use foldwork::prelude::*;

fn main() {
    let mut calls = 0;
    let _ = foldwork::device::cpu().range(3).map(|x: Val<usize>| {
        calls += 1;
        x
    });
}
