//! A call in words.

use super::call::Call;
use super::inputs::{Input, Inputs, Role};

/// The most items of a list that are spelt out.
const SPELT: usize = 8;

/// As in `gather(x: [0.0; 3], index: [3]) with step = 2`.
pub(super) fn call(title: &str, inputs: &Inputs, call: &Call) -> String {
    let (mut arguments, mut variables) = (Vec::new(), Vec::new());
    for (input @ Input { name, .. }, bytes) in inputs.all.iter().zip(&call.contents) {
        match input.role {
            Role::Value => {
                arguments.push(format!("{name}: {}", value(input, &input.value(&call.numbers))));
            }
            Role::Buffer { .. } if input.is_absent(&call.numbers) => {
                arguments.push(format!("{name}: None"));
            }
            Role::Buffer { .. } => {
                let each = (0..input.len(&call.numbers))
                    .map(|at| value(input, &bytes[at * input.bytes..]));
                arguments.push(format!("{name}: {}", list(&each.collect::<Vec<_>>())));
            }
            Role::Variable => variables.push(format!("{name} = {}", value(input, bytes))),
        }
    }
    let with = if variables.is_empty() { "" } else { " with " };
    format!("{title}({}){with}{}", arguments.join(", "), variables.join(", "))
}

fn value(input: &Input, bytes: &[u8]) -> String {
    let mut fields = input.words.chunk_by(|a, b| a.name == b.name).map(|words| {
        let mut numbers: Vec<_> = words.iter().map(|word| word.show(word.read(bytes))).collect();
        (words[0].name, if numbers.len() == 1 { numbers.remove(0) } else { list(&numbers) })
    });
    if input.words.iter().all(|word| word.name.is_empty()) {
        return fields.next().map_or("()".to_owned(), |field| field.1);
    }
    let fields: Vec<_> = fields.map(|(name, value)| format!("{name}: {value}")).collect();
    format!("{{ {} }}", fields.join(", "))
}

/// A long one is its commonest item, and the others with their places.
fn list(items: &[String]) -> String {
    let mut sorted: Vec<_> = items.iter().collect();
    sorted.sort();
    let Some(common) = sorted.chunk_by(|a, b| a == b).max_by_key(|run| run.len()) else {
        return "[]".to_owned();
    };
    if items.len() > 1 && common.len() == items.len() {
        return format!("[{}; {}]", common[0], items.len());
    } else if items.len() <= SPELT {
        return format!("[{}]", items.join(", "));
    }
    let others = items.iter().enumerate().filter(|(_, item)| *item != common[0]);
    let others: Vec<_> = others.take(SPELT).map(|(at, item)| format!("[{at}] = {item}")).collect();
    let more = if items.len() - common.len() > SPELT { ", .." } else { "" };
    format!("[{}; {}] but {{{}{more}}}", common[0], items.len(), others.join(", "))
}
