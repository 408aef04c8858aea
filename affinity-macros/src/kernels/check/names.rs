//! The errors for a name that the source does not have.

use syn::{Error, Expr};

use crate::kernels::kind::Kind;
use affinity_cuda::{Miss, Unit};

/// How many names an error offers, and how many it lists.
const OFFERED: usize = 3;
const LISTED: usize = 12;

/// What is looked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Sought {
    Function { kind: Kind, is_instance: bool },
    Variable,
}

/// `norm`, of `ops::norm<float>`.
fn last_name(name: &str) -> &str {
    name.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(name).trim()
}

/// `None` if the load must decide.
pub fn error(unit: &Unit, symbol: &Expr, name: &str, miss: Miss, sought: Sought) -> Option<Error> {
    let write = |name: &str| match sought {
        Sought::Function { is_instance: true, .. } => format!("`\"{name}\"`"),
        _ => format!("`#[link_name = \"{name}\"]`"),
    };
    let path = name.split('<').next().unwrap_or(name);
    let message = match miss {
        Miss::Undecided => return None,
        Miss::Malformed => format!(
            "`{name}` is not a name in C++; write one like `norm_f32` or `ops::norm<float, 4>`"
        ),
        Miss::NoKernel if matches!(sought, Sought::Function { kind: Kind::Launcher, .. }) => {
            format!(
                "`{name}` in {} is not an `extern \"C\"` host function; make it one, or if it is `__global__`, declare it \
             in `#[kernels]`",
                unit.title()
            )
        }
        Miss::NoKernel => {
            format!("`{name}` in {} is not a kernel; name a `__global__` function", unit.title())
        }
        Miss::Arguments(at, None) => {
            format!("kernel `{path}` ({}) is not a template; remove the `<..>`", unit.show(at))
        }
        Miss::Arguments(at, Some(params)) => format!(
            "kernel `{path}` ({}) is a `template <{params}>`; give its arguments, as in {}",
            unit.show(at),
            write(&format!("{path}<..>"))
        ),
        Miss::Absent => absent(unit, name, sought, write),
    };
    Some(Error::new_spanned(symbol, message))
}

/// The source's names, each with its distance from `name`, the nearest first.
fn ranked(unit: &Unit, name: &str, of_kernels: bool) -> Vec<(usize, String)> {
    let distance = |other: &str| {
        strsim::osa_distance(&last_name(name).to_lowercase(), &last_name(other).to_lowercase())
    };
    let mut ranked: Vec<_> =
        unit.names(of_kernels).into_iter().map(|other| (distance(&other), other)).collect();
    ranked.sort_unstable();
    ranked
}

fn is_near(name: &str, (distance, other): &(usize, String)) -> bool {
    *distance <= last_name(name).len() / 4 + 1 || last_name(other).starts_with(last_name(name))
}

/// The kernel that a wrong name most likely means.
pub fn nearest(unit: &Unit, name: &str) -> Option<String> {
    let ranked = ranked(unit, name, true);
    let is_only = ranked.len() == 1;
    ranked.into_iter().find(|other| is_only || is_near(name, other)).map(|found| found.1)
}

fn absent(unit: &Unit, name: &str, sought: Sought, write: impl Fn(&str) -> String) -> String {
    let what = match sought {
        Sought::Variable => "`__constant__` or `__device__` variable".to_owned(),
        Sought::Function { kind, .. } => kind.to_string(),
    };
    let (ranked, wanted) = (ranked(unit, name, sought != Sought::Variable), last_name(name));
    let quoted = |(_, other): &(usize, String)| format!("`{other}`");
    let near: Vec<_> =
        ranked.iter().filter(|other| is_near(name, other)).take(OFFERED).map(quoted).collect();
    let fix = match (&ranked[..], &near[..]) {
        ([(_, other), ..], _) if last_name(other) == wanted => {
            format!("name it as C++ does: {}", write(other))
        }
        (_, [_, ..]) => format!("did you mean {}?", near.join(" or ")),
        _ => "correct the name, or give the `define = [..]` that it is compiled under".to_owned(),
    };
    let listed = ranked.iter().take(LISTED).map(quoted).collect::<Vec<_>>().join(", ");
    let listing = match ranked.len().saturating_sub(LISTED) {
        _ if ranked.is_empty() => "\nit has none".to_owned(),
        _ if ranked.len() == near.len() => String::new(),
        0 => format!("\nit has {listed}"),
        more => format!("\nit has {listed} and {more} more"),
    };
    let message = format!("{} has no {what} `{name}`; {fix}{listing}", unit.title());
    match &unit.setback {
        Some(why) => format!("{message}\nfor some GPUs or compilers it cannot be read: {why}"),
        None => message,
    }
}
