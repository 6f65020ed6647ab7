use foldwork::prelude::*;

#[derive(Clone, Copy, Element)]
enum Shape {
    Circle(f32),
}

fn main() {}
