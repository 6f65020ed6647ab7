use foldwork::prelude::*;

fn widen(x: Val<f32>, y: Val<f64>) -> Val<f32> {
    x.min(y)
}

fn main() {
    let _ = widen;
}
