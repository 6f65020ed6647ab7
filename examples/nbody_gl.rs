//! The N-body example, drawn by OpenGL without a window. Where the driver shares, the stars never leave the GPU.

mod common;
#[path = "common/egl.rs"]
mod egl;
#[path = "common/galaxies.rs"]
mod galaxies;

use common::{Outcome, progress};
use galaxies::{advance, galaxies};
use glow::HasContext;

const WIDTH: i32 = 950;
const HEIGHT: i32 = 500;

const VERTEX: &str = "#version 330
layout(location = 0) in vec2 position;
out vec3 tint;
void main() {
    gl_Position = vec4(position / vec2(9.5, -5.0), 0.0, 1.0);
    tint = gl_VertexID % 2 == 0 ? vec3(0.2, 0.3, 0.6) : vec3(0.6, 0.3, 0.15);
}";

const FRAGMENT: &str = "#version 330
in vec3 tint;
out vec4 colour;
void main() { colour = vec4(tint, 1.0); }";

/// Sets up an image to draw in, and a program that adds a dot for each pair of floats in the array buffer.
///
/// # Safety
/// The context must be current.
unsafe fn prepare(gl: &glow::Context) -> Outcome {
    // SAFETY: the contract is the same.
    unsafe {
        let image = Some(gl.create_renderbuffer()?);
        gl.bind_renderbuffer(glow::RENDERBUFFER, image);
        gl.renderbuffer_storage(glow::RENDERBUFFER, glow::RGBA8, WIDTH, HEIGHT);
        gl.bind_framebuffer(glow::FRAMEBUFFER, Some(gl.create_framebuffer()?));
        gl.framebuffer_renderbuffer(glow::FRAMEBUFFER, glow::COLOR_ATTACHMENT0, glow::RENDERBUFFER, image);
        gl.viewport(0, 0, WIDTH, HEIGHT);
        gl.clear_color(0.0, 0.0, 0.0, 1.0);
        gl.enable(glow::BLEND);
        gl.blend_func(glow::ONE, glow::ONE);

        let program = gl.create_program()?;
        for (stage, source) in [(glow::VERTEX_SHADER, VERTEX), (glow::FRAGMENT_SHADER, FRAGMENT)] {
            let shader = gl.create_shader(stage)?;
            gl.shader_source(shader, source);
            gl.compile_shader(shader);
            gl.attach_shader(program, shader);
        }
        gl.link_program(program);
        if !gl.get_program_link_status(program) {
            return Err(gl.get_program_info_log(program).into());
        }
        gl.use_program(Some(program));
        gl.bind_vertex_array(Some(gl.create_vertex_array()?));
        gl.vertex_attrib_pointer_f32(0, 2, glow::FLOAT, false, 0, 0);
        gl.enable_vertex_attrib_array(0);
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let headless = egl::Headless::new()?;
        let (gl, dev) = (&headless.gl, headless.sharing(dev));
        let mut bodies = galaxies(&dev, options.quick).eval()?;
        let vertices = headless.target(&dev, bodies.len() * size_of::<[f32; 2]>())?;
        match vertices.why_copied() {
            Some(why) => println!("the stars pass through the host, as {why}"),
            None => println!("the stars stay on the GPU"),
        }

        let mut pixels = vec![0; 4 * (WIDTH * HEIGHT) as usize];
        // SAFETY: the context is current, the buffer has a pair for each body, and the pixels have room for the image.
        unsafe {
            println!("drawing with {}", gl.get_parameter_string(glow::RENDERER));
            prepare(gl)?;
            for _ in progress(0..60) {
                bodies = advance(&bodies, 20).eval()?;
                vertices.write(&bodies.map(|body| body.position).flatten())?;
                gl.clear(glow::COLOR_BUFFER_BIT);
                gl.draw_arrays(glow::POINTS, 0, bodies.len() as i32);
            }
            gl.read_pixels(
                0,
                0,
                WIDTH,
                HEIGHT,
                glow::RGBA,
                glow::UNSIGNED_BYTE,
                glow::PixelPackData::Slice(Some(&mut pixels)),
            );
        }
        let lit = pixels.chunks(4).filter(|pixel| pixel[..3] != [0; 3]).count();
        assert!(lit > 10, "only {lit} pixels are lit");
        println!("{} stars light {lit} pixels", bodies.len());
        let rgb = Vec::from_iter(pixels.chunks(4).flat_map(|pixel| &pixel[..3]).copied());
        options.save("nbody_gl.png", |path| common::picture::save(path, &rgb, [WIDTH as u32, HEIGHT as u32]))
    })
}
