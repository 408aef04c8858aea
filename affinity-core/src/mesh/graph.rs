//! A step as one graph for each rank.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Mesh;
use super::value::Parts;
use crate::base::debug::debug_as;
use crate::track::graph::replay_lock;
use crate::{ANY, GraphStats, Result};

/// A step that was captured on every rank of a mesh. See [`crate::Graph`] for what each rank's part keeps.
pub struct Graph(Parts<crate::Graph<ANY>>);

impl Graph {
    /// Takes over values that only this graph needs, as [`crate::Graph::keep`] does.
    pub fn keep(&mut self, values: impl Send + Sync + 'static) {
        self.0.parts[0].keep(values);
    }
}

debug_as!([] Graph, |it| { on: it.0.mesh.name });

/// What [`Mesh::graphed`] keeps between calls: a [`crate::GraphCache`] for each rank.
#[derive(Debug, Default)]
pub struct GraphCache(Vec<crate::GraphCache<ANY>>);

impl GraphCache {
    /// An empty cache, which belongs to the devices of the first mesh that uses it.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// What has become of the calls so far, on this process's first rank.
    #[must_use]
    pub fn stats(&self) -> GraphStats {
        self.0.first().map(crate::GraphCache::stats).unwrap_or_default()
    }
}

impl Mesh {
    /// Calls `step`, and launches each rank's work as [`Device::graphed`](crate::Device::graphed) does. So a position or a batch
    /// may change from call to call. A collective divides the step into two launches.
    ///
    /// ```
    /// # use affinity_core::mesh::{GraphCache, Mesh, each};
    /// # affinity_core::configure("sim:2")?;
    /// # let mesh = Mesh::all(std::time::Duration::from_secs(60))?;
    /// let (mut cache, mut x) = (GraphCache::new(), mesh.replicate(&[0_u32])?);
    /// for position in 0..3_u32 {
    ///     mesh.graphed(&mut cache, |mesh| each!(mesh, gpu.fill(&mut x, position)))?;
    /// }
    /// assert_eq!(mesh.download(&x)?, [2]);
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    pub fn graphed<R>(
        &self,
        GraphCache(caches): &mut GraphCache,
        step: impl FnOnce(&Self) -> Result<R>,
    ) -> Result<R> {
        caches.resize_with(caches.len().max(self.queues.len()), crate::GraphCache::new);
        self.call(|| self.graph_rest(0, caches, step))
    }

    /// Begins the calls of the ranks from `index` on, one inside the other.
    fn graph_rest<R>(
        &self,
        index: usize,
        caches: &mut [crate::GraphCache<ANY>],
        step: impl FnOnce(&Self) -> Result<R>,
    ) -> Result<R> {
        let Some((device, (cache, rest))) = self.devices().nth(index).zip(caches.split_first_mut())
        else {
            return step(self);
        };
        device.try_run(|gpu| gpu.graphed(cache, |_| self.graph_rest(index + 1, rest, step)))
    }

    /// Records, without running it, what `step` does through the mesh that it is given, collectives included.
    ///
    /// The rules are those of [`Device::capture`](crate::Device::capture). A copy from or to the host is an error.
    pub fn capture(&self, step: impl FnOnce(&Self) -> Result<()>) -> Result<Graph> {
        self.call(|| {
            let mut capturing = Self { shared: self.shared.clone(), queues: SmallVec::new() };
            let mut graphs = SmallVec::new();
            self.capture_rest(&mut capturing, &mut graphs, step)?;
            graphs.reverse();
            Ok(Graph(self.parts(graphs)))
        })
    }

    /// Begins the captures that `capturing` lacks, one inside the other.
    fn capture_rest(
        &self,
        capturing: &mut Self,
        graphs: &mut SmallVec<[crate::Graph<ANY>; 1]>,
        step: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        let Some(device) = self.devices().nth(capturing.queues.len()) else {
            return step(capturing);
        };
        let graph = device.try_run(|gpu| {
            gpu.capture(|gpu| {
                capturing.queues.push(gpu.queue().share());
                self.capture_rest(capturing, graphs, step)
            })
        })?;
        graphs.push(graph);
        Ok(())
    }

    /// Queues a captured step on every rank.
    pub fn replay(&self, Graph(graphs): &mut Graph) -> Result<()> {
        self.call(|| {
            // It has the communicators of its own mesh.
            if !Arc::ptr_eq(&graphs.mesh, &self.shared.place) {
                return Err(self.wrong_mesh("graph", &graphs.mesh));
            }
            let (first, _turn) = (self.first_device(), self.take_turn());
            if let [graph] = &mut graphs.parts[..] {
                return first.try_run(|gpu| gpu.replay(graph));
            }
            first.queue().refuse_capture("a replay")?;
            // The other ranks' threads would wait for this one's closure.
            if replay_lock::is_any_held() {
                return Err(replay_lock::inside_closure());
            }
            // A replay that fails on one rank aborts all, so whatever can be refused is refused first.
            graphs.parts.iter().try_for_each(|graph| graph.check_replay(graph.device().queue()))?;
            self.shared.replayers.replay(&self.shared.communicators, &mut graphs.parts)
        })
    }
}
