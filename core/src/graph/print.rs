//! The graph as text, for people.

use std::fmt::{self, Display, Formatter};

use super::{Collision, Graph, Lines, Node, Op, Order, Product, Ranks, Summation, View};

impl Display for View {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let strides: Vec<isize> = self.axes.iter().map(|axis| axis.stride).collect();
        let start = if self.shifted_by.is_some() { String::new() } else { format!(" from {}", self.offset) };
        write!(f, "{:?}{start} by {strides:?}", self.shape())
    }
}

impl Display for Lines {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Along { shape, .. } if shape.len() == 1 => write!(f, "of {shape:?}"),
            Self::Along { shape, axis } => write!(f, "along axis {axis} of {shape:?}"),
            Self::Segments => f.write_str("of segments"),
        }
    }
}

/// The operation, in the manual's words.
impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let shape = &self.shape;
        match &self.op {
            Op::Stored => write!(f, "stored {shape:?}"),
            Op::Map if self.inputs().is_empty() => write!(f, "source of {shape:?}"),
            Op::Map => write!(f, "map of {shape:?}"),
            Op::Columns(_) if self.inputs().len() > 1 => write!(f, "zip of {shape:?}"),
            Op::Columns(columns) => write!(f, "columns {columns:?} of {shape:?}"),
            Op::View(view) => write!(f, "view {view}"),
            Op::Concatenate { axis, .. } => write!(f, "concatenation along axis {axis} to {shape:?}"),
            Op::Update(view) => write!(f, "update of {shape:?} at {view}"),
            Op::Chunks(parts) => write!(f, "chunks of {} to {shape:?}", parts.count),
            Op::Flatten(parts) => write!(f, "flattening of {} parts to {shape:?}", parts.count),
            Op::Window(window) => {
                let lengths: Vec<u32> =
                    window.grid.radius[3 - shape.len()..].iter().map(|radius| 2 * radius + 1).collect();
                write!(f, "window {lengths:?} with edges {:?} to {shape:?}", window.edges)
            }
            Op::Fold(lines) => write!(f, "fold {lines}"),
            Op::Scan { lines, inclusive: true } => write!(f, "scan {lines}"),
            Op::Scan { lines, inclusive: false } => write!(f, "exclusive scan {lines}"),
            Op::Gather => write!(f, "gather to {shape:?}"),
            Op::Scatter(Collision::Fold) => write!(f, "scatter into {shape:?}"),
            Op::Scatter(Collision::ExactSum) => write!(f, "exact sums into {shape:?}"),
            Op::Scatter(Collision::AnchoredSum) => write!(f, "sums into {shape:?}"),
            Op::Pin => write!(f, "state of {shape:?}"),
            Op::Scatter(Collision::KeepLast) => write!(f, "update of {shape:?} at indices"),
            Op::Scatter(Collision::Never) => write!(f, "update of a slice of {shape:?}"),
            Op::Count(_) => write!(f, "count into {shape:?}"),
            Op::Filter => write!(f, "filter to at most {shape:?}"),
            Op::Sort(Order::Key) => write!(f, "sort of {shape:?} by key"),
            Op::Sort(Order::IsLess) => write!(f, "sort of {shape:?} by comparison"),
            Op::Rank { width, ranks: Ranks::All } => write!(f, "sort of rows of {width} to {shape:?}"),
            Op::Rank { width, ranks: Ranks::Greatest(_) } => write!(f, "greatest of rows of {width} to {shape:?}"),
            Op::Rank { width, ranks: Ranks::At(ranks) } => write!(f, "ranks {ranks:?} of rows of {width} to {shape:?}"),
            &Op::Contract(Product { k, summation: Summation::InOrder, .. }) => {
                write!(f, "contraction over {k} to {shape:?}")
            }
            &Op::Contract(Product { k, .. }) => write!(f, "matrix product over {k} to {shape:?}"),
            Op::Collect { capacity, .. } => write!(f, "rows of {capacity} from {shape:?}"),
            Op::Loop(of) if of.stop.is_some() => write!(f, "loop until a stop over {shape:?}"),
            Op::Loop(_) => write!(f, "loop over {shape:?}"),
            Op::StepNumber => f.write_str("step number"),
            Op::Stop => f.write_str("stop"),
        }
    }
}

/// A line for each node.
impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let names = |nodes: &[usize]| nodes.iter().map(|node| format!("a{node}")).collect::<Vec<_>>().join(", ");
        for (number, node) in self.nodes.iter().enumerate() {
            let types: Vec<String> = node.types.iter().map(ToString::to_string).collect();
            write!(f, "a{number}: ({}) = {node}", types.join(", "))?;
            let (inputs, captured) = node.operands.split_at(node.inputs().len());
            for (role, nodes) in
                [("on", inputs), ("reading", captured)].into_iter().filter(|(_, nodes)| !nodes.is_empty())
            {
                write!(f, ", {role} {}", names(nodes))?;
            }
            match node.usage {
                usage if usage.is_root => writeln!(f, "; root")?,
                usage if usage.is_held => writeln!(f, "; held")?,
                _ => writeln!(f)?,
            }
            if let Op::Loop(of) = &node.op {
                of.step.to_string().lines().try_for_each(|line| writeln!(f, "  {line}"))?;
            }
        }
        Ok(())
    }
}
