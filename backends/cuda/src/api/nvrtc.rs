//! What Foldwork uses of `nvrtc.h`.

use std::ffi::{c_char, c_int};

use super::{Handle, functions};

const INTERNAL_ERROR: i32 = 11;

pub fn files(preferred: i32, is_windows: bool) -> Vec<String> {
    super::files("nvrtc", "0_0", preferred, is_windows)
}

functions! {
    Nvrtc, missing = INTERNAL_ERROR;
    fn nvrtcVersion(major: *mut c_int, minor: *mut c_int);
    fn nvrtcGetNumSupportedArchs(count: *mut c_int);
    fn nvrtcGetSupportedArchs(architectures: *mut c_int);
    fn nvrtcCreateProgram(
        program: *mut Handle, source: *const c_char, name: *const c_char, headers: c_int, texts: Handle, names: Handle,
    );
    fn nvrtcDestroyProgram(program: *mut Handle);
    fn nvrtcCompileProgram(program: Handle, count: c_int, options: *const *const c_char);
    fn nvrtcGetProgramLogSize(program: Handle, size: *mut usize);
    fn nvrtcGetProgramLog(program: Handle, log: *mut u8);
    fn nvrtcGetPTXSize(program: Handle, size: *mut usize);
    fn nvrtcGetPTX(program: Handle, text: *mut u8);
    fn nvrtcGetCUBINSize(program: Handle, size: *mut usize);
    fn nvrtcGetCUBIN(program: Handle, image: *mut u8);
}
