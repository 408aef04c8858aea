//! Reading a Hugging Face folder.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

use crate::kernels::HEAD;

/// Reads one of the folder's files, with `parse`.
pub fn read<T>(folder: &Path, name: &str, parse: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
    let path = folder.join(name);
    let bytes = fs::read(&path).with_context(|| {
        format!("cannot read {}; --model is a folder with config.json, model.safetensors and tokenizer.json", path.display())
    })?;
    parse(bytes).with_context(|| {
        format!("{} is cut short or is not a GPT-2's; download it again", path.display())
    })
}

/// A JSON file's text, without the byte order mark that some editors add.
pub fn json(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

#[derive(Deserialize)]
pub struct Config {
    pub vocab_size: usize,
    pub n_positions: usize,
    pub n_embd: usize,
    pub n_inner: Option<usize>,
    pub n_layer: usize,
    pub n_head: usize,
    pub layer_norm_epsilon: f32,
    pub eos_token_id: Option<u32>,
    activation_function: String,
    scale_attn_weights: Option<bool>,
    scale_attn_by_inverse_layer_idx: Option<bool>,
    tie_word_embeddings: Option<bool>,
}

impl Config {
    pub fn check(&self) -> Result<()> {
        let needs = [
            (
                self.n_head > 0 && self.n_head.checked_mul(HEAD) == Some(self.n_embd),
                "heads of 64 elements",
            ),
            (self.n_inner != Some(0), "an MLP"),
            (self.activation_function == "gelu_new", "the activation gelu_new"),
            (self.scale_attn_weights != Some(false), "scaled attention"),
            (self.scale_attn_by_inverse_layer_idx != Some(true), "the same scale in each layer"),
            (self.tie_word_embeddings != Some(false), "tied word embeddings"),
        ];
        match needs.into_iter().find(|(holds, _)| !holds) {
            Some((_, need)) => {
                bail!("this program needs a model with {need}, as GPT-2 has; see config.json")
            }
            None => Ok(()),
        }
    }
}

pub struct Weights(Vec<u8>);

impl Weights {
    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        SafeTensors::deserialize(&bytes)?;
        Ok(Self(bytes))
    }

    pub fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f16>> {
        let file = SafeTensors::deserialize(&self.0)?;
        let tensor = file.tensor(name).or_else(|_| file.tensor(&format!("transformer.{name}")));
        let tensor = tensor.ok().with_context(|| {
            format!("model.safetensors has no {name}, which config.json calls for")
        })?;
        ensure!(
            tensor.shape() == shape,
            "{name} is {:?} in model.safetensors, but {shape:?} by config.json",
            tensor.shape()
        );
        let (halves, words) =
            (tensor.data().as_chunks().0.iter(), tensor.data().as_chunks().0.iter());
        Ok(match tensor.dtype() {
            Dtype::F16 => halves.map(|&bytes| f16::from_le_bytes(bytes)).collect(),
            Dtype::BF16 => {
                halves.map(|&bytes| f16::from_f32(bf16::from_le_bytes(bytes).to_f32())).collect()
            }
            Dtype::F32 => words.map(|&bytes| f16::from_f32(f32::from_le_bytes(bytes))).collect(),
            other => {
                bail!("{name} in model.safetensors is {other}; save the model as F32, F16 or BF16")
            }
        })
    }
}
