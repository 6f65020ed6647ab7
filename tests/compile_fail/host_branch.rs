use foldwork::prelude::*;

fn main() {
    let _ = foldwork::device::cpu().range(3).map(|x: Val<usize>| if x < x + 1 { x } else { x * 2 });
}
