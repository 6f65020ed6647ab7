//! Drivers that differ from those of this machine: Mesa's rusticl, and mocks.
//!
//! A process loads each library once, so a test runs its second half in a child.

mod cuda;
mod opencl;

use std::ffi::{CStr, CString, c_void};
use std::path::Path;
use std::process::Command;

/// Says that a test is skipped for lack of what it `needs`, unless the mocks are required.
fn skip<T>(needs: &str) -> Option<T> {
    assert!(!std::env::var("FOLDWORK_TEST_REQUIRE").unwrap_or_default().contains("mock"), "the mock needs {needs}");
    println!("skipped: the mock needs {needs}");
    None
}

/// Builds the C `source` as a `library`, if there is a compiler.
fn build(source: &str, library: &Path, options: &[&str]) -> Option<()> {
    let file = library.with_file_name("mock.c");
    std::fs::write(&file, source).unwrap();
    match Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([library, &file]).args(options).status() {
        Ok(status) => Some(status).map(|status| assert!(status.success())),
        Err(_) => skip("`cc`"),
    }
}

/// In a child, a function of a mock `library`.
///
/// # Safety
/// `F` must be its type.
unsafe fn function_of<F>(library: &str, name: &CStr) -> F {
    let library = CString::new(library).unwrap();
    // SAFETY: the library is a mock, which is never closed, and the caller vouches for the type.
    unsafe {
        let function = libc::dlsym(libc::dlopen(library.as_ptr(), libc::RTLD_NOW), name.as_ptr());
        assert!(!function.is_null());
        std::mem::transmute_copy::<*mut c_void, F>(&function)
    }
}
