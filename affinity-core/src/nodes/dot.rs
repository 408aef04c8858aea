//! Graphs in Graphviz's DOT language.

use std::fmt::Write;

use super::graph::Built;
use super::kernel::Reach;

impl Built {
    /// One picture of these graphs.
    pub(crate) fn to_dot<'a>(graphs: impl Iterator<Item = &'a Self>) -> String {
        let (mut dot, mut first) = ("digraph {\n".to_owned(), 0);
        for graph in graphs {
            for (at, operation) in graph.list.iter().enumerate() {
                let name = operation.name.replace('\\', "\\\\").replace('"', "\\\"");
                let note = match operation.reach() {
                    Reach::Declared => "",
                    Reach::Serial => "\\n(takes turns)",
                    Reach::Anything => "\\n(runs alone)",
                };
                let _ = writeln!(dot, "    {} [label=\"{name}{note}\"];", first + at);
            }
            for (from, to) in graph.edges() {
                let style = if graph.is_programmatic(&graph.list, from, to) {
                    " [style=dashed]"
                } else {
                    ""
                };
                let _ = writeln!(dot, "    {} -> {}{style};", first + from, first + to);
            }
            first += graph.list.len();
        }
        dot + "}\n"
    }
}
