//! Takes the place of the headers that only the host can use.

use std::collections::BTreeMap;

use super::reach::Reach;
use super::text::Edits;
use crate::preprocess::extent::Extent;
use crate::preprocess::files::Header;
use crate::preprocess::lines::{Line, Test};
use crate::preprocess::{Source, system};
use crate::token::{Place, Sym, Token};

/// A header stays if a condition that is left tests one of its macros. NVRTC then reads it, or says that it cannot.
pub fn replace_host_headers(
    source: &Source,
    reach: &Reach<'_>,
    edits: &mut Edits<'_>,
) -> Result<(), (Place, &'static str)> {
    if !source.has_host_header {
        return Ok(());
    }
    let (files, spellings) = (&source.files, &source.spellings);
    let tested: Vec<_> =
        tested(source, edits).into_iter().map(|name| spellings.text(name)).collect();
    for (file, lines) in
        files.all.iter().enumerate().filter_map(|(index, file)| Some((index, file.lines.as_ref()?)))
    {
        for (_, line) in &lines.lines {
            let Line::Include(tokens, bytes) = line else { continue };
            let header = Header::read(&lines.tokens[tokens.clone()], spellings)
                .filter(|header| !files.is_local(file, header));
            let Some((macros, header)) =
                header.and_then(|header| Some((system::host_macros(&header.name)?, header)))
            else {
                continue;
            };
            if let Some(at) = reach.thrust.filter(|_| header.name.starts_with("thrust/")) {
                return Err((at, "Thrust"));
            }
            if !macros.split(' ').any(|start| tested.iter().any(|name| name.starts_with(start))) {
                let is_library = ["cublas", "cudnn", "cufft", "cusolver", "cusparse", "nccl"]
                    .iter()
                    .any(|start| header.name.starts_with(start));
                edits.replace(
                    file,
                    bytes.clone(),
                    if is_library { "<affinity/library.h>" } else { "<affinity/host.h>" }.into(),
                );
            }
        }
    }
    Ok(())
}

/// The names that the conditions depend on, through the source's macros too.
fn tested(source: &Source, edits: &Edits<'_>) -> Vec<Sym> {
    let (mut names, mut definitions, removed) =
        (Vec::new(), BTreeMap::<_, Vec<_>>::new(), edits.removed());
    for lines in source.files.all.iter().flat_map(|file| &file.lines) {
        for (_, line) in &lines.lines {
            match line {
                Line::Define(definition) => {
                    definitions.entry(definition.name).or_default().extend(&*definition.body);
                }
                Line::Branch {
                    test: Test::Expression(range) | Test::Defined(range, _),
                    is_reached,
                    ..
                } if is_reached.get()
                    && !removed.overlap(Extent::of(&lines.tokens[range.start - 1])) =>
                {
                    names.extend(
                        lines.tokens[range.clone()]
                            .iter()
                            .filter(|token| token.is_word())
                            .map(|token| token.sym),
                    );
                }
                _ => {}
            }
        }
    }
    let mut next = 0;
    while let Some(name) = names.get(next) {
        let bodies = definitions.remove(name).unwrap_or_default();
        names.extend(
            bodies.into_iter().filter(|token: &&Token| token.is_word()).map(|token| token.sym),
        );
        next += 1;
    }
    names.sort_unstable();
    names.dedup();
    names
}
