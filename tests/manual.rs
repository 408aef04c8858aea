//! Keeps the README and docs/ true: their code compiles and runs, and what they point at exists.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

// affinity-macros has attributes.md.
pages! {
    readme: "../README.md",
    architecture: "../docs/contributing/architecture.md",
    collectives: "../docs/collectives.md",
    guarantees: "../docs/guarantees.md",
    guide: "../docs/guide.md",
    interpreter: "../docs/interpreter.md",
    kernels: "../docs/kernels.md",
    libraries: "../docs/libraries.md",
    mesh: "../docs/mesh.md",
    migration: "../docs/migration.md",
    performance: "../docs/performance.md",
    testing: "../docs/testing.md",
}

#[cfg(test)]
mod tests {
    use std::fs::{read_dir, read_to_string};
    use std::path::{Path, PathBuf};

    fn pages() -> Vec<PathBuf> {
        read_dir("docs")
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .chain(["./README.md".into()])
            .collect()
    }

    /// The pieces of `text` that lie between `open` and the next `close`.
    fn between<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
        text.split(open).skip(1).filter_map(move |rest| Some(rest.split_once(close)?.0))
    }

    fn has_anchor(page: &Path, anchor: &str) -> bool {
        let slug = |heading: &str| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
        };
        read_to_string(page)
            .unwrap()
            .lines()
            .any(|line| line.starts_with('#') && slug(line) == anchor)
    }

    /// It needs candle, so it is compiled in the example.
    #[test]
    fn the_port_is_the_examples() {
        let port = between(include_str!("../docs/migration.md"), "```rust,ignore\n", "```")
            .next()
            .unwrap();
        assert!(include_str!("../examples/candle/src/rms_norm.rs").ends_with(port));
    }

    #[test]
    fn every_page_is_compiled_and_listed() {
        let (readme, this) = (include_str!("../README.md"), include_str!("manual.rs"));
        for page in pages().iter().filter(|page| page.starts_with("docs")) {
            let name = page.file_name().unwrap().to_str().unwrap();
            assert!(this.contains(name), "the code of {name} is not compiled");
            assert!(readme.contains(&format!("(docs/{name})")), "the README does not list {name}");
        }
    }

    #[test]
    fn links_lead_somewhere() {
        for page in pages() {
            for link in between(&read_to_string(&page).unwrap(), "](", ")") {
                let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
                let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
                let found = target.exists() && (anchor.is_empty() || has_anchor(&target, anchor));
                assert!(found, "{}: {link}", page.display());
            }
        }
    }

    #[test]
    fn the_readmes_errors_are_the_compilers() {
        let readme = include_str!("../README.md");
        let cases = [
            ("E0308", "01-wrong-device/buffer_for_your_own_function"),
            ("E0277", "17-matching-kernels/element_of_other_type"),
        ];
        for (number, case) in cases {
            let rest = readme.split_once(&format!("```rust,compile_fail,{number}\n")).unwrap().1;
            let read = |extension| read_to_string(format!("ui-tests/cases/{case}.{extension}"));
            assert!(read("rs").unwrap().contains(rest.split_once("```").unwrap().0));
            let actual = read("stderr").unwrap().replace(&format!("$DIR/cases/{case}"), "src/main");
            for line in between(rest, "```text\n", "```").next().unwrap().lines() {
                assert!(actual.lines().any(|other| other == line), "{line}");
            }
        }
        let actual = include_str!("../ui-tests/cases/20-meshes/partial_used_as_whole.stderr");
        for line in between(readme, "```text\n", "```").last().unwrap().lines() {
            assert!(actual.lines().any(|other| other == line), "{line}");
        }
    }

    #[test]
    fn the_guarantees_name_real_cases() {
        let quoted = include_str!("../docs/guarantees.md").split('`').skip(1).step_by(2);
        let cases: Vec<_> =
            quoted.filter(|name| *name != "::").filter_map(|name| name.rsplit_once("::")).collect();
        assert!(cases.len() > 20);
        for (module, case) in cases {
            let path = Path::new("tests/suite").join(module.replace("::", "/"));
            let source = read_to_string(path.with_extension("rs"))
                .or_else(|_| read_to_string(path.join("mod.rs")));
            assert!(source.unwrap().contains(&format!("fn {case}()")), "{module}::{case}");
        }
    }
}
