//! Choosing a platform for `ocl`.

use ocl::{Device, DeviceType, Platform};

/// The first platform that has a GPU, or else the first.
pub fn best_platform() -> ocl::Result<Platform> {
    let first = Platform::first()?;
    let has_gpu =
        |platform: &Platform| Device::list(platform, Some(DeviceType::GPU)).is_ok_and(|gpus| !gpus.is_empty());
    Ok(Platform::list().into_iter().find(has_gpu).unwrap_or(first))
}
