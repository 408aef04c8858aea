//! GPT-2's greedy continuation of a prompt, with the model split over any number of GPUs.

mod folder;
mod kernels;
mod model;
mod ranks;
mod shard;

use std::path::PathBuf;
use std::time::Instant;

use affinity_core::mesh::each;
use anyhow::{Context, Error, Result, ensure};
use clap::Parser;
use tokenizers::Tokenizer;

use folder::{Config, Weights, json};
use model::Model;

/// Prints GPT-2's greedy continuation of a prompt
#[derive(Parser)]
struct Arguments {
    /// A folder with config.json, model.safetensors and tokenizer.json
    #[arg(long, value_name = "DIR")]
    model: PathBuf,
    /// The text to continue
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// How many tokens to add, at most
    #[arg(long, value_name = "N")]
    tokens: usize,
    /// Also write the last step's logits, as JSON
    #[arg(long, value_name = "FILE")]
    logits: Option<PathBuf>,
    #[command(flatten)]
    ranks: ranks::Ranks,
}

fn main() -> Result<()> {
    let Arguments { model: folder, prompt, tokens: wanted, logits, ranks } = Arguments::parse();
    let config: Config =
        folder::read(&folder, "config.json", |bytes| Ok(serde_json::from_slice(json(&bytes))?))?;
    config.check()?;
    let tokenizer = folder::read(&folder, "tokenizer.json", |bytes| {
        Tokenizer::from_bytes(json(&bytes)).map_err(Error::msg)
    })?;
    let mut tokens = tokenizer.encode(prompt, false).map_err(Error::msg)?.get_ids().to_vec();
    let (given, context) = (tokens.len(), config.n_positions);
    ensure!(given > 0, "the prompt is empty; give some text to continue");
    ensure!(
        given.saturating_add(wanted) <= context,
        "the prompt's {given} tokens and {wanted} more exceed the model's context of {context}; shorten the prompt, or ask for fewer"
    );
    ensure!(
        tokens.iter().all(|&token| (token as usize) < config.vocab_size),
        "tokenizer.json gives tokens that the model lacks; use the model's own"
    );

    let weights = folder::read(&folder, "model.safetensors", Weights::new)?;
    let mesh = ranks.mesh()?;
    let mut model = Model::load(&mesh, &config, &weights)?;
    drop(weights);
    let mut step = mesh.capture(|mesh| model.step(mesh))?;

    let (mut position, mut started) = (0, Instant::now());
    while tokens.len() < given + wanted {
        each!(mesh, gpu.upload_into(&[tokens[position], position as u32], &mut model.input))?;
        mesh.replay(&mut step)?;
        let next = mesh.download(&model.output)?[0];
        position += 1;
        if position < given {
            started = Instant::now();
        } else if Some(next) == config.eos_token_id {
            break;
        } else {
            tokens.push(next);
        }
    }
    let (made, seconds) = (tokens.len() - given, started.elapsed().as_secs_f64());

    if ranks.rank.unwrap_or(0) == 0 {
        println!("{}", tokenizer.decode(&tokens[given..], false).map_err(Error::msg)?);
        eprintln!("{made} tokens on {mesh:?}, {:.1} a second", made as f64 / seconds);
        if let Some(file) = logits {
            let json = serde_json::to_vec(&mesh.download(&model.logits)?)?;
            std::fs::write(&file, json)
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
    }
    Ok(())
}
