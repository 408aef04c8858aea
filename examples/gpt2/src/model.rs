//! GPT-2 on a mesh: each rank has some heads of each attention, and some units of each MLP.

use affinity_core::DeviceVec;
use affinity_core::mesh::{EACH, Mesh, Replicated, Sharded, each};
use anyhow::{Result, ensure};
use half::f16;

use crate::folder::{Config, Weights};
use crate::kernels::add_residual;
use crate::shard::{Embedding, Norm, Projections, Tensor, attention, embed, mlp, predict};

pub struct Model {
    /// The token that a step reads, and its position.
    pub input: Replicated<DeviceVec<EACH, u32>>,
    pub logits: Replicated<DeviceVec<EACH>>,
    /// The token that it predicts.
    pub output: Replicated<DeviceVec<EACH, u32>>,
    embedding: Replicated<Embedding>,
    layers: Vec<Layer>,
    norm: Replicated<Norm>,
}

struct Layer {
    attention: Block,
    cache: Sharded<Tensor>,
    mlp: Block,
}

struct Block {
    norm: Replicated<Norm>,
    weights: Sharded<Projections>,
    bias: Replicated<Tensor>,
}

impl Model {
    pub fn step(&mut self, mesh: &Mesh) -> affinity_core::Result<()> {
        let mut x: Replicated<_> = each!(mesh, embed(gpu, &self.embedding, &self.input))?;
        for layer in &mut self.layers {
            let Block { norm, weights, bias } = &layer.attention;
            let y = each!(mesh, attention(gpu, norm, weights, &mut layer.cache, &self.input, &x))?;
            each!(mesh, add_residual(gpu, &mut x, &mesh.all_reduce(y)?, bias))?;

            let Block { norm, weights, bias } = &layer.mlp;
            let y = each!(mesh, mlp(gpu, norm, weights, &x))?;
            each!(mesh, add_residual(gpu, &mut x, &mesh.all_reduce(y)?, bias))?;
        }
        each!(
            mesh,
            predict(gpu, &self.norm, &self.embedding, &x, &mut self.logits, &mut self.output)
        )
    }

    pub fn load(mesh: &Mesh, config: &Config, file: &Weights) -> Result<Self> {
        let (heads, width, ranks) = (config.n_head, config.n_embd, mesh.world_size());
        ensure!(
            heads % ranks == 0,
            "{heads} heads cannot be split over {ranks} ranks; name a number of devices that divides it in AFFINITY_DEVICES"
        );
        let replicated =
            |name: &str, shape: &[usize]| anyhow::Ok(mesh.replicate(&file.read(name, shape)?)?);
        let norm = |name: &str| -> Result<Replicated<Norm>> {
            let weight = replicated(&format!("{name}.weight"), &[width])?;
            let bias = replicated(&format!("{name}.bias"), &[width])?;
            Ok(each!(mesh, Norm { weight, bias, epsilon: config.layer_norm_epsilon })?)
        };
        // Queries, keys and values lie side by side. Taken as rows of their own, each is split by heads.
        let block = |layer: usize, names: [&str; 3], parts: usize, inner: usize| -> Result<Block> {
            let [norm_name, up, down] = names.map(|name| format!("h.{layer}.{name}"));
            let up_bias =
                mesh.split_columns(&file.read(&format!("{up}.bias"), &[parts * inner])?, inner)?;
            let up = mesh.split_columns(
                &file.read(&format!("{up}.weight"), &[width, parts * inner])?,
                inner,
            )?;
            let bias = replicated(&format!("{down}.bias"), &[width])?;
            let down =
                mesh.split_rows(&file.read(&format!("{down}.weight"), &[inner, width])?, width)?;
            Ok(Block {
                norm: norm(&norm_name)?,
                weights: each!(mesh, Projections { up, up_bias, down })?,
                bias,
            })
        };
        let layer = |index: usize| {
            anyhow::Ok(Layer {
                attention: block(index, ["ln_1", "attn.c_attn", "attn.c_proj"], 3, width)?,
                cache: each!(mesh, gpu.scratch::<f16>(config.n_positions * 2 * width / ranks))?,
                mlp: block(
                    index,
                    ["ln_2", "mlp.c_fc", "mlp.c_proj"],
                    1,
                    config.n_inner.unwrap_or(4 * width),
                )?,
            })
        };
        let words = replicated("wte.weight", &[config.vocab_size, width])?;
        let positions = replicated("wpe.weight", &[config.n_positions, width])?;
        Ok(Self {
            input: each!(mesh, gpu.zeros(2))?,
            logits: each!(mesh, gpu.zeros(config.vocab_size))?,
            output: each!(mesh, gpu.zeros(1))?,
            embedding: each!(mesh, Embedding { words, positions, width })?,
            layers: (0..config.n_layer).map(layer).collect::<Result<_>>()?,
            norm: norm("ln_f")?,
        })
    }
}
