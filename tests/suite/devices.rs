//! Choosing a device, and the environment variables.

use foldwork::ErrorKind::DeviceUnavailable;
use foldwork::device::{self, Filter};

use crate::support::{assert_fails, child, printed};

/// The first GPU with `f64` and exact arithmetic, or else the CPU.
fn best_of(all: &[foldwork::Device]) -> &foldwork::Device {
    let is_exact = |dev: &foldwork::Device| !dev.to_string().contains("bits may differ");
    all.iter().find(|dev| dev.is_gpu() && dev.has_f64() && is_exact(dev)).unwrap_or(&all[0])
}

#[test]
fn each_device_is_found_by_its_name() {
    assert_eq!(device::all()[0], device::cpu());
    for dev in device::all() {
        assert_eq!(device::named(dev.name()).unwrap(), dev);
        assert!(dev.to_string().starts_with(dev.name()));
    }
}

#[test]
fn a_device_asked_for_by_name_is_never_replaced() {
    for name in ["cuda:99", "opencl:99", "cpu:1", "metal", "cuda:x", ""] {
        assert_fails(device::named(name), DeviceUnavailable, &format!("`{name}`"));
    }
}

#[test]
fn a_filter_keeps_the_devices_that_pass_and_says_why_the_others_do_not() {
    let all = device::all();
    let those =
        |passes: &dyn Fn(&foldwork::Device) -> bool| all.iter().filter(|dev| passes(dev)).cloned().collect::<Vec<_>>();
    assert_eq!(Filter::new().all(), all);
    assert_eq!(Filter::new().gpu().all(), those(&|dev| dev.is_gpu()));
    assert_eq!(Filter::new().f64().all(), those(&|dev| dev.has_f64()));
    assert_eq!(&Filter::new().best().unwrap(), best_of(&all));
    for dev in &all {
        assert_eq!(Filter::new().kind(dev.kind()).all(), those(&|other| other.kind() == dev.kind()));
        assert_eq!(Filter::new().memory(dev.memory()).all(), those(&|other| other.memory() >= dev.memory()));
        assert_eq!(&Filter::new().name(&dev.to_string().to_uppercase()).best().unwrap(), dev);
        let reason = format!("{dev} is skipped: it has {} bytes", dev.memory());
        assert_fails(Filter::new().memory(usize::MAX).best(), DeviceUnavailable, &reason);
    }
    assert_fails(Filter::new().name("Abacus").best(), DeviceUnavailable, "lacks `abacus`");
}

/// What [`best_device_in_this_environment`] prints in a process of its own.
fn report(variables: &[(&str, &str)]) -> String {
    printed(child("devices::best_device_in_this_environment").envs(variables.iter().copied()).output().unwrap())
}

#[test]
fn best_device_in_this_environment() {
    let dev = device::best().unwrap();
    assert_eq!(dev.array(&[4.0]).unwrap().map(|x| x * foldwork::lit(0.25)).to_vec().unwrap(), [1.0]);
    println!("ran on {}", dev.name());
}

#[test]
fn the_environment_chooses_the_device() {
    let all = device::all();
    let best = best_of(&all);
    assert!(report(&[]).contains(&format!("ran on {}", best.name())));
    // One OpenCL loader cuts its list of drivers short in the environment, so a child may see only the first.
    for dev in all.iter().filter(|dev| dev.name() == "cpu" || dev.name().ends_with(":0")) {
        let report = report(&[("FOLDWORK_DEVICE", dev.name()), ("FOLDWORK_SHOW_KERNELS", "1")]);
        assert!(report.contains(&format!("ran on {}", dev.name())), "{report}");
        assert!(report.contains(&format!("// Foldwork kernel for {}", dev.name())), "{report}");
    }
    assert!(report(&[("FOLDWORK_DEVICE", "cuda:99")]).contains("FOLDWORK_DEVICE: there is no device `cuda:99`"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_machine_without_drivers_uses_the_cpu() {
    let none = "/nonexistent/";
    let report = report(&[("CUDA_VISIBLE_DEVICES", ""), ("OCL_ICD_VENDORS", none), ("OCL_ICD_FILENAMES", none)]);
    assert!(report.contains("ran on cpu"), "{report}");
}
