//! What Foldwork uses of `cublas_api.h`.

use std::ffi::c_int;

use super::{Handle, functions};

pub const ALLOC_FAILED: i32 = 3;
const NOT_SUPPORTED: i32 = 15;
/// An operand that is not transposed.
pub const OP_N: c_int = 0;

pub fn files(preferred: i32, is_windows: bool) -> Vec<String> {
    super::files("cublas", "", preferred, is_windows)
}

functions! {
    Cublas, missing = NOT_SUPPORTED;
    fn cublasCreate_v2(handle: *mut Handle);
    fn cublasDestroy_v2(handle: Handle);
    fn cublasSetStream_v2(handle: Handle, stream: Handle);
    fn cublasSgemmStridedBatched_64(
        handle: Handle, op_a: c_int, op_b: c_int, m: i64, n: i64, k: i64, alpha: *const f32, a: u64, pitch_a: i64, stride_a: i64,
        b: u64, pitch_b: i64, stride_b: i64, beta: *const f32, c: u64, pitch_c: i64, stride_c: i64, batch: i64,
    );
    fn cublasDgemmStridedBatched_64(
        handle: Handle, op_a: c_int, op_b: c_int, m: i64, n: i64, k: i64, alpha: *const f64, a: u64, pitch_a: i64, stride_a: i64,
        b: u64, pitch_b: i64, stride_b: i64, beta: *const f64, c: u64, pitch_c: i64, stride_c: i64, batch: i64,
    );
}

impl Cublas {
    /// Versions before 12 lack those with 64-bit sizes.
    pub fn has_products(&self) -> bool {
        self.cublasDgemmStridedBatched_64.is_some()
    }
}
