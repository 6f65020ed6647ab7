//! Describes a plan without compiling or running it.

use std::fmt::Write;
use std::sync::Arc;

use super::snapshot::Snapshot;
use super::time_loop::Executable;
use super::{Buffer, Device, Node};
use crate::Result;
use crate::graph::Op;
use crate::ir::Ty;
use crate::plan::{Form, Plan, Slot, Task};

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The graph that reading `root` would plan now.
pub(crate) fn print_graph(root: &Arc<Node>) -> Result<String> {
    let graph = Snapshot::new(&[root])?.graph;
    assert_eq!(graph.verify(), Ok(()), "{graph}");
    Ok(graph.to_string())
}

/// The kernels that reading `root` would run now.
pub(crate) fn explain(root: &Arc<Node>) -> Result<String> {
    let snapshot = Snapshot::new(&[root])?;
    let plan = Plan::new(&snapshot.graph, &root.device);
    let (text, [read, written]) = describe(&snapshot, &plan, &root.device);
    let loops = plan.tasks.iter().filter(|task| task.kernel.form == Form::Loop).count();
    let (kernels, device) = (counted(plan.tasks.len() - loops, "kernel"), root.device.name());
    let loops = if loops > 0 { format!(" and {}", counted(loops, "loop")) } else { String::new() };
    Ok(format!("{kernels}{loops} on {device}: {read} bytes read, {written} written{text}"))
}

/// Whether computing `root` could meet a fault.
pub(crate) fn can_fault(root: &Arc<Node>) -> Result<bool> {
    let plan = Plan::new(&Snapshot::new(&[root])?.graph, &root.device);
    Ok(plan.tasks.iter().any(|task| !task.sites.is_empty() || task.kernel.form == Form::Loop))
}

/// Some lines for each task, and the bytes that the kernels read and write.
fn describe(snapshot: &Snapshot, plan: &Plan, device: &Device) -> (String, [usize; 2]) {
    let mut bytes = Vec::new();
    for (node, stored) in snapshot.entries.iter().filter_map(|entry| Some((&entry.node, entry.stored()?))) {
        // The buffers of a filter have room to spare.
        let size = |(k, ty): (usize, &Ty)| {
            stored.columns.get(k).filter(|_| node.is_uneven).map_or(node.len * ty.size(), Buffer::bytes)
        };
        bytes.extend(node.types.iter().enumerate().map(size));
    }
    bytes.resize(plan.slots, 0);
    let (mut text, mut all_read, mut all_written) = (String::new(), 0usize, 0usize);
    for (number, task) in (1..).zip(&plan.tasks) {
        if task.kernel.form == Form::Loop {
            task.outputs
                .iter()
                .zip(&task.inputs)
                .for_each(|(&(to, _), &from)| bytes[to as usize] = bytes[from as usize]);
            let _ = write!(text, "\n{number}. {}", describe_loop(snapshot, task, device).replace('\n', "\n   "));
            continue;
        }
        task.outputs.iter().for_each(|&(slot, size)| bytes[slot as usize] = size);
        let total = |slots: &mut dyn Iterator<Item = Slot>| {
            slots.fold(0usize, |sum, slot| sum.saturating_add(bytes[slot as usize]))
        };
        let read = total(&mut task.inputs.iter().copied());
        let written = total(&mut task.outputs.iter().map(|&(slot, _)| slot));
        all_read = all_read.saturating_add(read);
        all_written = all_written.saturating_add(written);
        let size: u64 = task.kernel.functions().map(|function| function.cost().size).sum();
        let (elements, operations) = (counted(task.len, "element"), counted(size as usize, "operation"));
        let _ = write!(text, "\n{number}. {} of {elements}, with {operations}", task.kernel.form.name());
        let _ = write!(text, "\n   reads {read} bytes in {}", counted(task.inputs.len(), "column"));
        let _ = write!(text, ", writes {written} in {}", task.outputs.len());
        let mut lines = Vec::new();
        for &node in &task.nodes {
            let line = format!("\n   {} from {}", snapshot.graph.nodes[node], snapshot.entries[node].node.caller);
            lines.extend((!lines.contains(&line)).then_some(line));
        }
        text.extend(lines);
    }
    (text, [all_read, all_written])
}

fn describe_loop(outer: &Snapshot, task: &Task, device: &Device) -> String {
    let Op::Loop(of) = &outer.graph.nodes[task.lead].op else { unreachable!("only a loop has this form") };
    let (entry, executable) = (&outer.entries[task.lead], Executable::of(of, device));
    let (body, step) = (entry.body(), executable.plan.fused.as_ref().unwrap_or(&executable.plan.single));
    let how = match step.repeated().last().map(|task| (&task.kernel.form, task.extent)) {
        Some((Form::Steps(steps), extent)) => match steps.cover(steps.tile, extent.grid(), step.depth) {
            Some(covers) if covers.iter().all(|cover| cover.count == 1) => {
                format!("on the chip, up to {} at once", step.depth)
            }
            _ => format!("fused, up to {} at once on tiles of {:?}", step.depth, steps.tile.lengths()),
        },
        Some((Form::Resident(_), _)) => format!("on the chip, up to {} at once", step.depth),
        _ => "replayed".into(),
    };
    let hoisted = if step.hoisted > 0 { format!(", after {} that run once", step.hoisted) } else { String::new() };
    let (limit, steps) = (if of.stop.is_some() { "up to " } else { "" }, counted(body.count.steps, "step"));
    let (kernels, (tasks, _)) =
        (counted(step.repeated().len(), "kernel"), describe(&body.snapshot, &step.plan, device));
    format!("loop of {limit}{steps} from {}\n{how}: {kernels}{hoisted}{tasks}", entry.node.caller)
}
