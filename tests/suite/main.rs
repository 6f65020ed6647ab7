//! The test suite. Each test runs on every device that the machine has: see [`support::devices`].

mod arithmetic;
mod devices;
mod elements;
mod errors;
mod fold;
mod large;
mod math;
mod misuse;
mod ode;
mod planner;
mod reduce;
mod seq;
mod support;
mod surface;
