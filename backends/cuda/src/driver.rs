//! Starts NVIDIA's driver, and says what its codes mean for a user.

use std::ffi::CStr;
use std::sync::LazyLock;

use foldwork_core::{Error, ErrorKind, Result};

use crate::api::driver::{Driver, FILES, code};
use crate::api::output;
use crate::unavailable;

/// The driver and the number of its devices, if there is one.
static STARTED: LazyLock<Result<Option<(Driver, usize)>>> = LazyLock::new(|| {
    let mut found = Ok(None);
    for (file, driver) in FILES.iter().filter_map(|file| Some((file, Driver::load(file)?))) {
        // SAFETY: the flags are zero, and the pointer is to a local.
        match unsafe { driver.cuInit(0).and_then(|()| output(|count| driver.cuDeviceGetCount(count))) } {
            Ok(count) => return Ok(Some((driver, count as usize))),
            Err(code::NO_DEVICE) => return Ok(None),
            Err(code::STUB_LIBRARY) => {
                found = found.and(Err(unavailable(format!(
                    "CUDA is passed over: the {file} that was found is the toolkit's stub, and no driver. If the machine has an \
                     NVIDIA GPU, take the folder `stubs` off the library search path, or install the driver"
                ))));
            }
            Err(code) => {
                let remedy = remedy(code).unwrap_or("Reboot if it has been updated, or else reinstall it");
                return Err(unavailable(format!(
                    "the NVIDIA driver does not start ({}). {remedy}",
                    name(&driver, code)
                )));
            }
        }
    }
    found
});

/// The number of CUDA devices. Without a driver there are none. One that is there but does not work is an error.
pub fn count() -> Result<usize> {
    Ok(STARTED.as_ref().map_err(Error::clone)?.as_ref().map_or(0, |(_, count)| *count))
}

/// The driver, once [`count`] has found a device.
pub fn cuda() -> &'static Driver {
    &STARTED.as_ref().ok().and_then(Option::as_ref).expect("the driver has a device").0
}

fn name(driver: &Driver, code: i32) -> String {
    // SAFETY: the pointer is to a local, and the driver points that at a static text.
    let name = unsafe { output(|name| driver.cuGetErrorName(code, name)).map(|name| CStr::from_ptr(name)) };
    name.map_or_else(|_| format!("error {code}"), |name| name.to_string_lossy().into())
}

fn remedy(code: i32) -> Option<&'static str> {
    Some(match code {
        code::NOT_INITIALIZED => {
            "A process that was forked after CUDA had started cannot use it; fork before the first device is found, or start a \
             new program instead"
        }
        code::DEVICE_UNAVAILABLE => "Another process has the GPU to itself, or its compute mode forbids this one",
        code::SYSTEM_NOT_READY => "A service that it needs is not running, such as nvidia-fabricmanager",
        code::SYSTEM_DRIVER_MISMATCH => {
            "Its library and its kernel module differ; reboot if it has been updated, or else reinstall it"
        }
        code::COMPAT_NOT_SUPPORTED_ON_DEVICE => {
            "Take CUDA's folder `compat` off the library search path, for it does not suit this GPU"
        }
        code::LAUNCH_TIMEOUT => foldwork_gpu::WATCHDOG_REMEDY,
        _ => return None,
    })
}

/// Names the `action` that failed.
pub fn check<T>(action: &str, result: Result<T, i32>) -> Result<T> {
    result.map_err(|code| {
        let kind = if code == code::OUT_OF_MEMORY { ErrorKind::OutOfMemory } else { ErrorKind::Driver };
        let loss = code::FATAL.contains(&code).then_some(foldwork_gpu::DEVICE_IS_LOST);
        let advice: String = loss.into_iter().chain(remedy(code)).map(|sentence| format!(". {sentence}")).collect();
        Error::new(kind, format!("CUDA could not {action}: {}{advice}", name(cuda(), code)))
    })
}

/// The text at the start of `bytes`, which a library has ended with a zero.
pub fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into()
}

/// `error`, followed by the text that the driver has left in `log`.
pub fn with_log(error: &Error, log: &[u8]) -> Error {
    Error::new(error.kind(), format!("{error}\n{}", text(log)).trim_end())
}
