//! Judges what the compiler said about a case.

use crate::case::{Case, MARK};

/// What no message may show, and why.
const UNWANTED: [(&str, &str); 5] = [
    ("/library/", "quotes the standard library, whose source is not installed everywhere"),
    (" others\n", "has a long list of implementations"),
    ("__private", "shows an internal name"),
    ("__affinity", "shows an internal name"),
    ("__AFFINITY", "shows an internal name"),
];

/// What holds on every compiler: one error, with the case's headline, on the marked line.
pub fn one_error(case: &Case, stderr: &str) -> Result<(), String> {
    let errors: Vec<_> = stderr.lines().filter(|line| line.starts_with("error")).collect();
    let [error] = errors[..] else {
        return Err(format!("expected one error, found {errors:#?}"));
    };
    if !error.contains(&case.headline) {
        return Err(format!("expected `{}`, found `{error}`", case.headline));
    }
    let marked = case.source.lines().take_while(|line| !line.ends_with(MARK)).count() + 1;
    let location = stderr
        .lines()
        .skip_while(|line| *line != error)
        .find(|line| line.contains("--> "))
        .unwrap_or_default();
    let file = case.path.file_name().unwrap_or_default().display();
    if !location.contains(&format!("{file}:{marked}:")) {
        return Err(format!("expected the error on line {marked}, found `{}`", location.trim()));
    }
    Ok(())
}

/// What holds for the snapshots, which are also the manual.
pub fn readable(stderr: &str) -> Result<(), String> {
    if stderr.lines().any(|line| line.starts_with("warning")) {
        return Err("the case also has a warning".into());
    }
    match UNWANTED.iter().find(|(text, _)| stderr.contains(text)) {
        Some((text, why)) => Err(format!("the message {why} (`{text}`)")),
        None => Ok(()),
    }
}

pub fn a_wrong_message_is_noticed() -> Result<(), libtest_mimic::Failed> {
    let source = "//! Title\n//!\n//! Why.\n//!\n//! Error: wrong device\n\n\
                  bad(); // <- here\n\n// Fix: this.\n//\n// -bad();\n// +good();\n";
    let case = Case::parse("case.rs".as_ref(), source)?;
    assert_eq!(case.fixed().unwrap().trim(), "good();");

    let right = "error: wrong device\n --> case.rs:7:1\n";
    assert_eq!((one_error(&case, right), readable(right)), (Ok(()), Ok(())));
    for wrong in
        ["", &right.repeat(2), &right.replace(":7:", ":6:"), &right.replace("device", "type")]
    {
        assert!(one_error(&case, wrong).is_err(), "{wrong}");
    }
    for extra in [
        "warning: unused",
        " --> /rustc/1/library/core/src/lib.rs",
        "  and 9 others\n",
        "note: `__affinity_scope`",
    ] {
        assert!(readable(&format!("{right}{extra}")).is_err(), "{extra}");
    }
    Ok(())
}
