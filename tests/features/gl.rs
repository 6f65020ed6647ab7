//! Writing arrays into OpenGL's buffers.

use foldwork::DeviceKind;
use foldwork::ErrorKind::*;
use glow::HasContext;

use crate::egl::Headless;
use crate::support::{assert_fails_here, each_device, imitation};

#[test]
fn opengl_sees_each_array_that_is_written() {
    let headless = Headless::new().unwrap();
    // SAFETY: the context is current, and the buffer that is bound has 16 bytes.
    let (renderer, read) = unsafe {
        let gl = &headless.gl;
        (gl.get_parameter_string(glow::RENDERER), |bytes: &mut [u8; 16]| {
            gl.get_buffer_sub_data(glow::ARRAY_BUFFER, 0, bytes)
        })
    };
    each_device(|dev| {
        let (dev, mut found) = (headless.sharing(dev), [0; 16]);
        let target = headless.target(&dev, 16).unwrap();
        println!("{renderer}: {:?}", target.why_copied());
        if dev.kind() == DeviceKind::Cpu || dev.kind() == DeviceKind::Cuda && renderer.contains("NVIDIA") {
            assert_eq!(target.why_copied().is_none(), dev.is_gpu());
        }
        target.write(&dev.full(16, 9u8))?;
        target.write(&dev.range(3).map(|i| [i.cast::<u16>(), foldwork::val(0x0707)]).flatten())?;
        target.write(&dev.range(0))?;
        assert_fails_here(target.write(&dev.full(17, 0u8)), InvalidArgument, "17 bytes does not fit in a buffer of 16");
        assert_fails_here(target.write(&imitation(|_| ()).range(1)), MixedDevices, "is given an array");
        read(&mut found);
        assert_eq!(found, [0, 0, 7, 7, 1, 0, 7, 7, 2, 0, 7, 7, 9, 9, 9, 9]);
        Ok(())
    });
}

#[test]
fn a_buffer_of_over_2_gib_has_its_whole_size() {
    const BYTES: usize = (1 << 31) + 16;
    let headless = Headless::new().unwrap();
    let cpu = foldwork::device::cpu();
    let target = headless.target(&cpu, BYTES).unwrap();
    assert!(format!("{target:?}").contains(&format!("of {BYTES} bytes")), "{target:?}");
    target.write(&cpu.range(9)).unwrap();
}
