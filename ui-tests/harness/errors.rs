//! Checks that each case fails with its one error, and that the README shows today's messages.

mod case;
mod compiler;
mod manual;
mod verdict;

use std::process::ExitCode;
use std::sync::OnceLock;
use std::{env, fs};

use case::{Case, read, topics};
use libtest_mimic::{Arguments, Failed, Trial};

/// The compiler that the snapshots belong to.
const PINNED: &str = "rustc 1.95.0";
const REGENERATE: &str = "SNAPSHOTS=overwrite cargo test -p ui-tests";

/// A case, which is compiled once for both of its tests.
struct Compiled(Case, OnceLock<String>);

impl Compiled {
    fn messages(&self) -> &str {
        self.1.get_or_init(|| compiler::messages(&self.0.path))
    }

    fn has_its_one_error(&self) -> Result<(), Failed> {
        verdict::one_error(&self.0, self.messages())
            .map_err(|fault| format!("{fault}\n\n{}", self.messages()).into())
    }

    fn equals_its_snapshot(&self, is_regenerating: bool) -> Result<(), Failed> {
        let (path, messages) = (self.0.path.with_extension("stderr"), self.messages());
        if is_regenerating {
            fs::write(&path, messages)?;
        }
        let snapshot = read(&path);
        if snapshot != messages {
            let fix = format!("If that is right, run `{REGENERATE}`");
            return Err(format!(
                "The snapshot is:\n\n{snapshot}\nThe compiler says:\n\n{messages}\n{fix}"
            )
            .into());
        }
        Ok(verdict::readable(messages)?)
    }
}

fn the_readme_is_up_to_date() -> Result<(), Failed> {
    if read("README.md".as_ref()) == manual::render(&topics()) {
        return Ok(());
    }
    Err(format!("ui-tests/README.md is stale; run `{REGENERATE}`").into())
}

fn main() -> ExitCode {
    let version = compiler::version();
    let is_pinned = version.starts_with(&format!("{PINNED} "));
    let is_regenerating = env::var_os("SNAPSHOTS").is_some_and(|mode| mode == "overwrite");
    if !is_pinned {
        assert!(!is_regenerating, "the snapshots belong to {PINNED}, and need it to regenerate");
        eprintln!("the snapshots belong to {PINNED}, so their tests are ignored on {version}");
    }
    let cases = topics().into_iter().flat_map(|topic| topic.cases);
    let cases = &*cases.map(|case| Compiled(case, OnceLock::new())).collect::<Vec<_>>().leak();
    let name = |test, case: &Compiled| format!("{test}::{}", case.0.path.display());
    let errors =
        cases.iter().map(|case| Trial::test(name("one_error", case), || case.has_its_one_error()));
    let snapshots = cases.iter().map(|case| {
        Trial::test(name("snapshot", case), move || case.equals_its_snapshot(is_regenerating))
            .with_ignored_flag(!is_pinned)
    });
    let others = [
        Trial::test("the_readme_is_up_to_date", the_readme_is_up_to_date)
            .with_ignored_flag(is_regenerating),
        Trial::test("a_wrong_message_is_noticed", verdict::a_wrong_message_is_noticed),
    ];
    let conclusion = libtest_mimic::run(
        &Arguments::from_args(),
        errors.chain(snapshots).chain(others).collect(),
    );
    if is_regenerating {
        fs::write("README.md", manual::render(&topics())).unwrap();
    }
    conclusion.exit_code()
}
