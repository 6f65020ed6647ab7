use foldwork::prelude::*;

fn main() {
    let a: Array<usize> = foldwork::device::cpu().range(3);
    let _ = a.get();
}
