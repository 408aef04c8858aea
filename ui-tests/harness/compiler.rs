//! What the compiler says about a case, without what depends on the machine or on the library's line numbers.

use std::path::Path;
use std::process::Command;

const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

pub fn version() -> String {
    let output = Command::new(env!("UI_RUSTC")).arg("--version").output().unwrap();
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// The messages that `cargo check` would give for a case.
pub fn messages(case: &Path) -> String {
    let workspace = Path::new(PACKAGE).parent().unwrap().to_str().unwrap();
    let output = Command::new(env!("UI_RUSTC"))
        // The library's files are named from there, and messages quote them.
        .current_dir(workspace)
        .args(["--edition=2024", "--emit=metadata", "-Adead_code"])
        .args(["--color=never", "--diagnostic-width=140", "--verbose"])
        .args(ui_externs::dependency_arguments!())
        .arg("--out-dir")
        .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join(case))
        .arg(Path::new(PACKAGE).join(case))
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stderr)
        .replace(&format!("--> {PACKAGE}/"), "--> ")
        .replace(&format!("::: {PACKAGE}/"), "::: ")
        .replace(PACKAGE, "$DIR")
        .replace("--> affinity-", "--> $WORKSPACE/affinity-")
        .replace("::: affinity-", "::: $WORKSPACE/affinity-")
        .replace(workspace, "$WORKSPACE");
    let each =
        text.split("\n\n").take_while(|message| !message.starts_with("error: aborting due to"));
    each.map(without_unordered_excerpts).map(without_library_lines).collect::<Vec<_>>().join("\n")
}

/// A last note may quote several of the library's files, whose order differs from build to build.
fn without_unordered_excerpts(message: &str) -> &str {
    match message.rsplit_once("--> $WORKSPACE") {
        Some((before, excerpts)) if excerpts.contains("::: $WORKSPACE") => before.trim_end(),
        _ => message,
    }
}

/// Blanks the line numbers of the library's files, and narrows the margin to the numbers that are left.
fn without_library_lines(message: &str) -> String {
    let margin = message.lines().find_map(|line| line.find("--> ")).unwrap_or(0);
    let is_margin = |text: &str| text.bytes().all(|byte| byte == b' ' || byte.is_ascii_digit());
    let (mut lines, mut is_library, mut is_heading, mut digits) = (Vec::new(), false, true, 1);
    for line in message.lines().map(str::trim_end) {
        // A heading, which may have several lines, is followed by a place or by a suggestion.
        if ["help:", "note:"].iter().any(|word| line.starts_with(word)) {
            (is_heading, is_library) = (true, false);
        }
        is_heading &= !["--> ", "|"].iter().any(|sign| line.trim_start().starts_with(sign));
        let Some(number) = line.get(..margin).filter(|text| is_margin(text) && !is_heading) else {
            lines.push((None, line));
            continue;
        };
        let mut rest = &line[margin..];
        if rest.starts_with("--> ") || rest.starts_with("::: ") {
            is_library = rest[4..].starts_with("$WORKSPACE");
            if is_library {
                rest = rest.trim_end_matches(|c: char| c == ':' || c.is_ascii_digit());
            }
        }
        let number = if is_library { "" } else { number.trim() };
        digits = digits.max(number.len());
        lines.push((Some(number), rest));
    }
    let line = |(number, rest): (Option<&str>, &str)| match number {
        Some(number) => format!("{number:>digits$}{rest}\n"),
        None => format!("{rest}\n"),
    };
    lines.into_iter().map(line).collect()
}
