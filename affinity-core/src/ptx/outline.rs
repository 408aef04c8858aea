//! Taking one kernel out of a module, and making it wait for the kernel before it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::effects::Effects;
use super::text::{without_comments, words};

/// The first version of PTX, and the first target, that have `griddepcontrol`.
const EARLY_START: ((u32, u32), u32) = ((7, 8), 90);
/// Code for an older target may rely on a warp's threads running in step.
const OLDEST_TARGET: u32 = 70;
/// How the names of the compiler's own tables and strings begin. Nothing writes those.
const READ_ONLY: [&str; 3] = ["$str", "__cudart_", "__unnamed_"];

/// A module, cut into its functions and variables.
pub(crate) struct Outline {
    code: String,
    version: (u32, u32),
    /// As in `sm_90a`.
    target: String,
    /// The address of a function means something else in another module.
    calls_indirectly: bool,
    items: Vec<Range<usize>>,
    /// The items that declare each name.
    by_name: BTreeMap<String, Vec<usize>>,
}

/// A kernel, with all that it names.
pub(crate) struct Excerpt {
    pub(crate) effects: Effects,
    /// It uses a `__device__` variable, or a `__constant__` one.
    pub(crate) has_variables: bool,
    pub(crate) has_constants: bool,
    /// A module of its own, in which it first waits for the kernels before it and then lets those after it start.
    pub(crate) waiting: Option<String>,
}

/// An item's directives and names: the words before its body or its value that are not in parentheses.
fn head(item: &str) -> impl Iterator<Item = &str> {
    let head = item.split(['{', '=']).next().unwrap_or_default();
    head.split(')').filter_map(|part| part.split('(').next()).flat_map(words)
}

fn names(item: &str) -> impl Iterator<Item = &str> {
    head(item).filter(|word| !word.starts_with(|c: char| c == '.' || c.is_numeric()))
}

fn is(item: &str, directive: &str) -> bool {
    head(item).any(|word| word == directive)
}

/// Where each declaration and each function lies.
fn items(code: &str) -> Vec<Range<usize>> {
    let (mut items, mut start, mut depth, mut has_value) = (Vec::new(), 0, 0, false);
    for (at, byte) in code.bytes().enumerate() {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        has_value |= depth == 0 && byte == b'=';
        if depth == 0 && (byte == b';' || byte == b'}' && !has_value) {
            items.push(start..at + 1);
            (start, has_value) = (at + 1, false);
        }
    }
    items
}

impl Outline {
    /// `None` if the text has no header for 64-bit addresses.
    pub(crate) fn read(ptx: &str) -> Option<Self> {
        let text = without_comments(ptx);
        let (header, rest) = text.split_once(".address_size")?;
        let after = |directive| words(header).skip_while(|&word| word != directive).nth(1);
        let (major, minor) = after(".version")?.split_once('.')?;
        let is_code = |line: &&str| !matches!(words(line).next(), Some(".loc" | ".file"));
        let code: String =
            rest.trim_start().strip_prefix("64")?.split_inclusive('\n').filter(is_code).collect();
        let (items, mut by_name) = (items(&code), BTreeMap::<_, Vec<_>>::new());
        for (index, item) in items.iter().enumerate() {
            for name in names(&code[item.clone()]) {
                by_name.entry(name.to_owned()).or_default().push(index);
            }
        }
        let (version, target) =
            ((major.parse().ok()?, minor.parse().ok()?), after(".target")?.to_owned());
        let calls_indirectly = code.contains(".callprototype") || code.contains(".calltargets");
        Some(Self { code, version, target, calls_indirectly, items, by_name })
    }

    fn item(&self, index: usize) -> &str {
        &self.code[self.items[index].clone()]
    }

    /// `is_buffer` says that of each parameter.
    pub(crate) fn kernel(&self, symbol: &str, is_buffer: &[bool]) -> Option<Excerpt> {
        let entry = *self.by_name.get(symbol)?.last()?;
        let (signature, body) = self.item(entry).split_once('{')?;
        let (mut needed, mut unread) = (BTreeSet::from([entry]), vec![entry]);
        while let Some(next) = unread.pop() {
            let named = words(self.item(next)).filter_map(|word| self.by_name.get(word)).flatten();
            unread.extend(named.filter(|&&index| needed.insert(index)));
        }
        let needed = || needed.iter().map(|&index| (index, self.item(index)));
        let in_space = |space| {
            needed().filter(move |(_, item)| is(item, space)).flat_map(|(_, item)| names(item))
        };

        let parameters = signature.split(['(', ')']).nth(1).unwrap_or_default().split(',');
        let buffers = parameters
            .zip(is_buffer)
            .filter(|(_, is)| **is)
            .filter_map(|(one, _)| names(one).next());
        let variables: Vec<_> = in_space(".global").chain(in_space(".const")).collect();
        let functions = needed()
            .filter(|&(index, _)| index != entry)
            .filter_map(|(_, item)| item.split_once('{'));
        let effects = Effects::of(
            body,
            functions.map(|(_, body)| body),
            &buffers.collect::<Vec<_>>(),
            &variables,
        );

        let waiting = self.header().filter(|_| !self.calls_indirectly).map(|header| {
            let wait = "{\ngriddepcontrol.wait;\ngriddepcontrol.launch_dependents;\n";
            let own = [signature, wait, body].concat();
            let code: String =
                needed().map(|(index, item)| if index == entry { &own } else { item }).collect();
            // Such a load is outside PTX's memory model, so it could be moved above the wait.
            header + &code.replace(".nc.", ".")
        });
        Some(Excerpt {
            effects,
            has_variables: in_space(".global")
                .any(|name| !READ_ONLY.iter().any(|it| name.starts_with(it))),
            has_constants: in_space(".const").next().is_some(),
            waiting,
        })
    }

    /// One that allows an early start, if the code means the same under it.
    fn header(&self) -> Option<String> {
        let number = self.target.trim_matches(|c: char| !c.is_numeric()).parse::<u32>().ok()?;
        let (major, minor) = self.version.max(EARLY_START.0);
        let target = if number < EARLY_START.1 { "sm_90" } else { &self.target };
        (number >= OLDEST_TARGET)
            .then(|| format!(".version {major}.{minor}\n.target {target}\n.address_size 64\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODULE: &str = "// made by hand
        .version 7.0 // old
        .target sm_80
        .address_size 64
        .global .align 4 .u32 counter;
        .global .align 1 .b8 $str[2] = {104, 0};
        .const .align 4 .b8 table[4] = {1, 2, 3, 4};
        .func (.param .b32 r) helper(.param .b32 a) { ld.const.u32 %r1, [table]; }
        .visible .entry counts() { red.global.add.u32 [counter], 1; }
        .visible .entry reads(.param .u64 x) .maxntid 64, 1, 1
        {
            .loc 1 2 3
            ld.param.u64 %rd1, [x]; mov.u64 %rd2, $str;
            { ld.global.nc.u32 %r1, [%rd1]; }
            call.uni (r), helper, (a);
        }
        .file 1 \"a.cu\"";

    #[test]
    fn a_kernel_takes_along_only_what_it_names() {
        let outline = Outline::read(MODULE).unwrap();
        let reads = outline.kernel("reads", &[true]).unwrap();
        assert_eq!((reads.has_variables, reads.has_constants), (false, true));
        let text = reads.waiting.unwrap();
        assert!(text.starts_with(".version 7.8\n.target sm_90\n"), "{text}");
        assert!(
            ["helper(", "table[4]", "$str[2]", "ld.global.u32"]
                .iter()
                .all(|part| text.contains(part)),
            "{text}"
        );
        assert!(
            !["count", ".nc", ".loc", ".file"].iter().any(|part| text.contains(part)),
            "{text}"
        );
        assert!(text.contains("1, 1\n        {\ngriddepcontrol.wait;"), "{text}");
        assert!(outline.kernel("counts", &[]).unwrap().has_variables);
        assert!(outline.kernel("absent", &[]).is_none());
    }

    #[test]
    fn code_for_warps_that_run_in_step_or_with_function_pointers_is_left_alone() {
        for (old, new) in [("sm_80", "sm_61"), ("red.global", "p: .callprototype _ (); red.global")]
        {
            let outline = Outline::read(&MODULE.replace(old, new)).unwrap();
            assert!(outline.kernel("reads", &[true]).unwrap().waiting.is_none());
        }
    }
}
