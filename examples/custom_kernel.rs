//! Sums the weights of each node's edges and scales by the node's value: as a pipeline, and by a kernel written by
//! hand.

mod common;

use common::timed;
use foldwork::custom::{Kernel, Source};
use foldwork::prelude::*;
use foldwork::{DeviceKind, Result};

const CUDA_C: &str = r#"
extern "C" __global__ void scaled_sums(const int* edges, const int* nodes, int* out, unsigned count, unsigned degree) {
    unsigned node = blockIdx.x * blockDim.x + threadIdx.x;
    if (node >= count) return;
    int sum = 0;
    for (unsigned k = 0; k < degree; k++) sum += edges[(size_t)node * degree + k];
    out[node] = sum * nodes[node];
}"#;

const OPENCL_C: &str = r#"
kernel void scaled_sums(global const int* edges, global const int* nodes, global int* out, uint count, uint degree) {
    size_t node = get_global_id(0);
    if (node >= count) return;
    int sum = 0;
    for (uint k = 0; k < degree; k++) sum += edges[node * degree + k];
    out[node] = sum * nodes[node];
}"#;

fn pipeline(edges: &Array<i32, 2>, nodes: &Array<i32>) -> Array<i32> {
    edges.fold_axis(1, 0, add) * nodes
}

fn by_hand(kernel: &Kernel, edges: &Array<i32, 2>, nodes: &Array<i32>) -> Result<Array<i32>> {
    let ([count, degree], mut out) = (edges.shape(), nodes.device().full(nodes.len(), 0));
    assert_eq!(count, nodes.len());
    let call = kernel.call().input(edges).input(nodes).output(&mut out).number(count as u32).number(degree as u32);
    // SAFETY: the types are the kernel's, and it stays within `count` rows of `degree` edges.
    unsafe { call.launch(count.div_ceil(128), 128) }?;
    Ok(out)
}

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let (count, degree) = if options.quick { (1000, 100) } else { (100_000, 1000) };
        let weights: Vec<i32> = (0..count * degree).map(|edge| (edge * 7919 % 43) as i32).collect();
        let values: Vec<i32> = (0..count).map(|node| node as i32 % 11).collect();
        let upload = || Ok((dev.array(&weights)?.reshape([count, degree]), dev.array(&values)?));
        let (edges, nodes) = upload()?;

        println!("{}", pipeline(&edges, &nodes).explain()?);
        timed("pipeline", || pipeline(&edges, &nodes).eval().map(drop))?;
        let whole = || upload().and_then(|(edges, nodes)| pipeline(&edges, &nodes).to_vec());
        let sums = timed("pipeline with transfers", whole)?;
        println!("{}", dev.profile(whole).1);

        let source = match dev.kind() {
            DeviceKind::Cuda => Source::CudaC(CUDA_C),
            DeviceKind::OpenCl => Source::OpenClC(OPENCL_C),
            _ => {
                println!("a kernel written by hand needs CUDA or OpenCL; choose one with --device");
                return Ok(());
            }
        };
        let kernel = Kernel::new(dev, source, "scaled_sums")?;
        timed("by hand", || by_hand(&kernel, &edges, &nodes)?.eval().map(drop))?;
        let whole = || upload().and_then(|(edges, nodes)| by_hand(&kernel, &edges, &nodes)?.to_vec());
        assert_eq!(timed("by hand with transfers", whole)?, sums);
        println!("the two agree on all {count} nodes");
        Ok(())
    })
}
