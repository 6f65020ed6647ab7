//! The test suite. Each test runs on every device that the machine has: see [`support::devices`].

mod arithmetic;
mod contract;
mod derivative;
mod devices;
mod elements;
mod errors;
mod filter;
mod fold;
mod iterate;
mod large;
mod math;
mod misuse;
mod ode;
mod planner;
mod reduce;
mod roots;
mod rows;
mod scan;
mod scatter;
mod seq;
mod sort;
mod stencil;
mod support;
mod surface;
mod view;
mod window;
