//! The functions of NVIDIA's libraries, which are loaded at run time.
//!
//! They are declared here, because Cargo would merge the features of a crate of bindings with those that its other users choose.

pub mod blas;
pub mod driver;
pub mod nvrtc;

use std::ffi::c_void;

/// A library's opaque pointer.
pub type Handle = *mut c_void;

/// How a call has ended. The error is the library's own code.
pub type Status = Result<(), i32>;

/// Declares a table of functions that each return a code. One that the library lacks gives the code `missing`.
macro_rules! functions {
    ($Table:ident, missing = $missing:expr; $(fn $name:ident($($arg:ident: $ty:ty),* $(,)?);)*) => {
        #[allow(non_snake_case)]
        pub struct $Table {
            $($name: Option<unsafe extern "system" fn($($ty),*) -> i32>,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl $Table {
            /// The library that the system finds under this name. It is never unloaded, for it may have started threads.
            pub fn load(file: &str) -> Option<Self> {
                // SAFETY: the name is one of NVIDIA's, and each type is that of the function in NVIDIA's header.
                unsafe {
                    let library = std::mem::ManuallyDrop::new(libloading::Library::new(file).ok()?);
                    Some(Self { $($name: library.get(stringify!($name)).ok().map(|function| *function),)* })
                }
            }

            $(
                /// # Safety
                /// As NVIDIA's reference says.
                pub unsafe fn $name(&self, $($arg: $ty),*) -> $crate::api::Status {
                    // SAFETY: the contract is the same.
                    match self.$name.map_or($missing, |function| unsafe { function($($arg),*) }) {
                        0 => Ok(()),
                        code => Err(code),
                    }
                }
            )*
        }
    };
}
use functions;

/// What a `call` writes through its pointer.
pub fn output<T: Default>(call: impl FnOnce(*mut T) -> Status) -> Result<T, i32> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}

/// The major versions of CUDA whose libraries are looked for, the newest first.
const VERSIONS: [i32; 3] = [14, 13, 12];

/// The files of the library `stem` on Windows or elsewhere, with that of the `preferred` version first. On Windows a version's number is
/// followed by `tail`.
fn files(stem: &str, tail: &str, preferred: i32, is_windows: bool) -> Vec<String> {
    let versions = std::iter::once(preferred).chain(VERSIONS.into_iter().filter(|&version| version != preferred));
    let file =
        |version| if is_windows { format!("{stem}64_{version}{tail}.dll") } else { format!("lib{stem}.so.{version}") };
    versions.map(file).chain([if is_windows { format!("{stem}.dll") } else { format!("lib{stem}.so") }]).collect()
}

#[test]
fn the_files_are_those_that_nvidia_ships() {
    assert_eq!(nvrtc::files(12, true)[..3], ["nvrtc64_120_0.dll", "nvrtc64_140_0.dll", "nvrtc64_130_0.dll"]);
    assert_eq!(nvrtc::files(13, false), ["libnvrtc.so.13", "libnvrtc.so.14", "libnvrtc.so.12", "libnvrtc.so"]);
    assert_eq!([true, false].map(|windows| blas::files(12, windows).remove(0)), ["cublas64_12.dll", "libcublas.so.12"]);
}
