//! Each arithmetic instruction form over edge values, against what an H200 gives.
//!
//! `engines/engines.py gpu` records `hopper.txt`, which a change to the forms or the inputs makes stale.

#![expect(
    clippy::cast_possible_truncation,
    clippy::cast_possible_wrap,
    clippy::cast_sign_loss,
    reason = "they are bits"
)]

mod agreement;
mod form;
mod inputs;
mod tensor;

use agreement::{agrees, is_approximate, kept_cases, summary};

#[test]
fn every_form_agrees_with_the_gpu() {
    let (forms, recorded) = (form::all(), include_str!("hopper.txt"));
    assert_eq!(forms.len(), recorded.lines().count());
    let mut differing = Vec::new();
    for (form, line) in forms.iter().zip(recorded.lines()) {
        let ((text, theirs), ours) = (line.split_once('\t').unwrap(), form.interpret());
        assert_eq!(text, form.text);
        let is_same = if is_approximate(form) {
            let (cases, theirs) =
                (form.cases(), theirs.split(' ').map(|hex| u64::from_str_radix(hex, 16).unwrap()));
            assert_eq!(theirs.clone().count(), kept_cases().count());
            kept_cases()
                .zip(theirs)
                .all(|(case, theirs)| agrees(form, cases[case][0], ours[case], theirs))
        } else {
            summary(form, &ours) == theirs
        };
        differing.extend((!is_same).then_some(text));
    }
    assert!(differing.is_empty(), "these differ from the GPU: {differing:#?}");
}

#[test]
fn every_form_runs_and_computes_something() {
    for form in form::all() {
        let results = form.interpret();
        // Random operands are never all alike across a warp.
        let may_be_constant =
            ["vote.sync", "bar.red", "match.all", "redux.sync.and", "redux.sync.or"]
                .iter()
                .any(|word| form.text.contains(word));
        assert!(
            may_be_constant || results.iter().any(|&result| result != results[0]),
            "{}",
            form.text
        );
    }
}
