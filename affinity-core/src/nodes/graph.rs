//! A list of operations as a graph of the driver's, and patching it for a list of the same shape.

use super::ends;
use super::list::{Kind, List, Operation};
use super::schedule::Schedule;
use super::template::Template;
use crate::driver::{Edge, Node, RawFunction, RawNode};
use crate::{Error, Result};

/// With more operations side by side than this on average, the GPU starts kernels as fast as it can. An early start then only
/// makes each cost more.
const WIDEST_FOR_EARLY_STARTS: usize = 4;

pub(crate) struct Built {
    pub(crate) template: Template,
    pub(super) list: List,
    pub(super) schedule: Schedule,
    /// For each operation but a span, its node.
    nodes: Vec<RawNode>,
    /// For each launch that starts early, the function that it runs.
    early: Vec<Option<RawFunction>>,
}

/// Why a graph could not be patched.
pub(super) enum Unfit {
    /// The operations need an edge that it lacks.
    Order,
    /// The grid of this launch has outgrown its early start, or has other clusters, or is cooperative in only one.
    Grid(&'static str),
    Refused(Error),
}

fn early_function(
    template: &Template,
    operation: Operation<'_>,
    node: &Node<'_>,
) -> Option<RawFunction> {
    let (Kind::Launch(kernel, _), Node::Launch(launch)) = (operation.kind, node) else {
        return None;
    };
    let written = operation.touches.iter().filter(|touch| touch.write);
    kernel.early_for(
        template.slot,
        launch,
        written.map(|touch| touch.range.end - touch.range.start).sum(),
    )
}

fn with_function(mut node: Node<'_>, function: Option<RawFunction>) -> Node<'_> {
    if let (Node::Launch(launch), Some(function)) = (&mut node, function) {
        launch.function = function;
    }
    node
}

impl Built {
    /// Adds the operations to a template that has only their spans, and instantiates it. That takes them from `list`, unless it
    /// fails. The context is current.
    pub(super) fn new(template: Template, list: &mut List, earlier: Option<&Self>) -> Result<Self> {
        let schedule = Schedule::new(list, earlier.map(|earlier| &earlier.schedule));
        let mut this = Self {
            template,
            list: List::default(),
            schedule,
            nodes: Vec::new(),
            early: Vec::new(),
        };
        let (driver, raw) = (this.template.slot.driver, this.template.raw);
        let is_narrow = list.len() <= WIDEST_FOR_EARLY_STARTS * this.schedule.depth();
        for operation in list.iter() {
            let (node, early) = match operation.kind {
                Kind::Span(..) => (RawNode::default(), None),
                _ => operation.with_node(|node| {
                    let early = is_narrow
                        .then(|| early_function(&this.template, operation, &node))
                        .flatten();
                    // SAFETY: the template and the node's handles are live, and their context is current.
                    unsafe { driver.add_node(raw, &with_function(node, early)) }
                        .map(|node| (node, early))
                })?,
            };
            this.nodes.push(node);
            this.early.push(early);
        }
        let mut edges = Vec::new();
        for (from, to) in this.edges() {
            let (tails, heads) = match (list.get(from).kind, list.get(to).kind) {
                // The capture has made them a chain.
                (Kind::Span(..), Kind::Span(..)) => continue,
                (Kind::Span(span, _), _) => (&span.tails[..], &this.nodes[to..=to]),
                (_, Kind::Span(span, _)) => (&this.nodes[from..=from], &span.heads[..]),
                _ => (&this.nodes[from..=from], &this.nodes[to..=to]),
            };
            let is_programmatic = this.is_programmatic(list, from, to);
            edges.extend(
                tails.iter().flat_map(|&from| {
                    heads.iter().map(move |&to| Edge { from, to, is_programmatic })
                }),
            );
        }
        let own = list
            .iter()
            .zip(&this.nodes)
            .filter(|(operation, _)| !matches!(operation.kind, Kind::Span(..)));
        ends::join(&this.template, &own.map(|(_, &node)| node).collect::<Vec<_>>(), &mut edges)?;
        // SAFETY: the nodes are the template's, and each edge has an end that was just added with none.
        unsafe { driver.add_edges(raw, &edges) }?;
        this.template.instance()?;
        this.list.swap_operations(list);
        Ok(this)
    }

    /// By the places of their operations.
    pub(super) fn edges(&self) -> impl Iterator<Item = (usize, usize)> {
        let all = self.schedule.edges.iter().enumerate();
        all.flat_map(|(to, edges)| edges.iter().map(move |&from| (from as usize, to)))
    }

    pub(super) fn is_programmatic(&self, list: &List, from: usize, to: usize) -> bool {
        self.early[to].is_some() && matches!(list.get(from).kind, Kind::Launch(..))
    }

    /// Makes it do what `list` does, which has its shape and differs in these operations. The lists then change places.
    /// After an error it must not be launched. The context is current.
    pub(super) fn patch(&mut self, list: &mut List, changes: &[usize]) -> Result<(), Unfit> {
        if !self.schedule.still_holds(&self.list, list, changes) {
            return Err(Unfit::Order);
        }
        let (driver, graph) =
            (self.template.slot.driver, self.template.instance().map_err(Unfit::Refused)?);
        for &at in changes {
            let (old, new) = (self.list.get(at), list.get(at));
            // The simulator's launches know their buffers' lengths too.
            let length = |touch: &super::list::Touch| touch.range.end - touch.range.start;
            if old.words == new.words
                && old.touches.iter().map(length).eq(new.touches.iter().map(length))
            {
                continue;
            }
            new.with_node(|node| {
                let early = self.early[at];
                if old.mode() != new.mode()
                    || early.is_some()
                        && old.size() != new.size()
                        && early_function(&self.template, new, &node).is_none()
                {
                    return Err(Unfit::Grid(new.name));
                }
                // SAFETY: the template is live, and the node is of this kind. A child has no words, and equal lengths.
                unsafe { driver.patch_node(graph, self.nodes[at], &with_function(node, early)) }
                    .map_err(Unfit::Refused)
            })?;
        }
        self.list.swap_operations(list);
        Ok(())
    }
}
