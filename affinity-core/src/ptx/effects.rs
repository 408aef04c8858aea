//! What a kernel's instructions may do that its declaration does not tell.
//!
//! Values are followed through registers whatever the order of the instructions, so a doubt counts as a yes.

use std::collections::{BTreeMap, BTreeSet};

use super::text::words;

/// A register may hold an address from a buffer parameter, or that of a variable.
const OWN: u8 = 1;
/// It may hold 64 bits that were loaded or passed as a number, and have not been scaled as an index is.
const LOADED: u8 = 2;
/// It may hold a product that the assembler is free to fuse with a sum.
const PRODUCT: u8 = 4;

/// How the names of functions begin that use no memory but their own and what a format names.
const HARMLESS: [&str; 3] = ["vprintf", "__assertfail", "__internal_"];

#[derive(Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub(crate) struct Effects {
    /// It may use an address that none of its buffer parameters gave it.
    pub(crate) follows_pointers: bool,
    /// Its blocks may wait for each other, and so need to be on the GPU all at once.
    pub(crate) blocks_may_wait: bool,
    /// It has `grid.sync()`, which finds its barrier through a register of the driver's, and traps if there is none.
    pub(crate) syncs_grid: bool,
    pub(crate) prints: bool,
    /// It has `ld.global.nc`, which an ordinary load can replace.
    pub(crate) has_non_coherent_loads: bool,
    /// It reads through a cache that no wait is sure to refresh, and no other instruction can.
    pub(crate) has_textures: bool,
    /// Its results depend on which products the assembler fuses with sums.
    pub(crate) leaves_rounding_open: bool,
}

struct Instruction<'a> {
    /// With its modifiers.
    opcode: &'a str,
    operands: &'a str,
}

fn instructions(body: &str) -> impl Iterator<Item = Instruction<'_>> {
    body.split(';').filter_map(|mut text| {
        loop {
            text = text.trim_start_matches(|c: char| c.is_whitespace() || "{}".contains(c));
            let end = text.find(|c: char| c.is_whitespace() || "[{(".contains(c));
            let (first, operands) = text.split_at(end.unwrap_or(text.len()));
            match first.split_once(':').filter(|(label, _)| !label.contains('.')) {
                Some((label, _)) => text = &text[label.len() + 1..],
                None if first.starts_with('@') => text = operands,
                None => {
                    return first
                        .starts_with(char::is_alphabetic)
                        .then_some(Instruction { opcode: first, operands });
                }
            }
        }
    })
}

impl<'a> Instruction<'a> {
    fn name(&self) -> &'a str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    fn has(&self, modifiers: &[&str]) -> bool {
        self.opcode.split(['.', ':']).any(|own| modifiers.contains(&own))
    }

    /// Its first operand, and the others.
    fn sides(&self) -> (&'a str, &'a str) {
        let end = if self.operands.trim_start().starts_with('{') { '}' } else { ',' };
        self.operands.split_once(end).unwrap_or((self.operands, ""))
    }

    fn addresses(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.operands.split('[').skip(1).filter_map(|inside| words(inside).next())
    }

    fn rounds_freely(&self) -> bool {
        self.has(&["f16", "f16x2", "bf16", "bf16x2", "f32", "f32x2", "f64"])
            && !self.has(&["rn", "rz", "rm", "rp"])
    }

    /// What its result is by itself, and what it takes over from which operands.
    fn result(&self, buffers: &[&str]) -> (u8, u8, &'a str) {
        let (sources, is_wide) = (self.sides().1, self.has(&["b64", "u64", "s64", "f64", "b128"]));
        let (last, loaded) =
            (sources.rsplit(',').next().unwrap_or_default(), LOADED * u8::from(is_wide));
        match self.name() {
            "ld" if self.has(&["param"]) && self.addresses().any(|it| buffers.contains(&it)) => {
                (OWN, 0, "")
            }
            "ld" | "ldu" | "atom" | "bfi" => (loaded, 0, ""),
            // These put two halves together.
            "mov" if sources.contains('{') => (loaded, PRODUCT, sources),
            "shl" if last.trim() == "32" => (loaded, 0, ""),
            "cvta" if !self.has(&["global"]) => (OWN, LOADED, sources),
            "mul" | "div" if self.rounds_freely() => (PRODUCT, 0, ""),
            "mov" | "neg" | "selp" => (0, OWN | LOADED | PRODUCT, sources),
            "cvta" | "cvt" | "add" | "sub" | "and" | "or" | "xor" | "min" | "max" if is_wide => {
                (0, OWN | LOADED, sources)
            }
            "mad" => (0, OWN | LOADED, last),
            _ => (0, 0, ""),
        }
    }
}

/// What each register may hold.
fn contents<'a>(
    all: &[Instruction<'a>],
    buffers: &[&str],
    variables: &[&'a str],
) -> BTreeMap<&'a str, u8> {
    let mut news: Vec<_> = variables.iter().map(|&name| (name, OWN)).collect();
    let mut flows = BTreeMap::<_, Vec<_>>::new();
    for instruction in all {
        let (own, taken_over, sources) = instruction.result(buffers);
        for target in words(instruction.sides().0) {
            news.push((target, own));
            words(sources)
                .for_each(|source| flows.entry(source).or_default().push((target, taken_over)));
        }
    }
    let mut contents = BTreeMap::new();
    while let Some((register, more)) = news.pop() {
        let known: &mut u8 = contents.entry(register).or_default();
        if more & !*known != 0 {
            *known |= more;
            news.extend(
                flows.get(register).into_iter().flatten().map(|&(to, mask)| (to, more & mask)),
            );
        }
    }
    contents
}

impl Effects {
    /// For a kernel's body, and those of the functions that it calls. The rest are names.
    pub(super) fn of<'a>(
        body: &'a str,
        functions: impl Iterator<Item = &'a str>,
        buffers: &[&str],
        variables: &[&'a str],
    ) -> Self {
        let mut effects = Self::default();
        for (index, body) in std::iter::once(body).chain(functions).enumerate() {
            let all: Vec<_> = instructions(body).collect();
            let contents = contents(&all, buffers, variables);
            let read: BTreeSet<_> = all.iter().flat_map(|one| words(one.sides().1)).collect();
            effects.syncs_grid |=
                body.contains("%envreg1") && all.iter().any(|one| one.name() == "trap");
            let any_of = |names: &mut dyn Iterator<Item = &str>| {
                names.filter_map(|name| contents.get(name)).fold(0, |all, one| all | one)
            };
            for one in &all {
                let name = one.name();
                let is_texture = ["tex", "tld4", "suld", "sust", "sured", "ldu"].contains(&name);
                let is_global =
                    one.has(&["global"]) || !one.has(&["shared", "local", "const", "param"]);
                let is_astray = match name {
                    "call" => !words(one.operands)
                        .any(|word| HARMLESS.iter().any(|it| word.starts_with(it))),
                    _ if is_texture || one.has(&["tensor"]) => true,
                    _ => {
                        is_global
                            && one.addresses().next().is_some()
                            && any_of(&mut one.addresses()) & (OWN | LOADED) != OWN
                    }
                };
                effects.follows_pointers |= is_astray && index == 0;
                effects.blocks_may_wait |= ["membar", "fence", "nanosleep"].contains(&name)
                    || is_global && one.has(&["volatile", "acquire", "acq_rel"])
                    || is_global && name == "ld" && one.has(&["relaxed", "cv", "mmio"])
                    || is_global
                        && name == "atom"
                        && words(one.sides().0).any(|result| read.contains(result));
                effects.prints |=
                    name == "call" && words(one.operands).any(|word| word == "vprintf");
                effects.has_non_coherent_loads |= one.has(&["nc"]);
                effects.has_textures |= is_texture;
                effects.leaves_rounding_open |= ["add", "sub"].contains(&name)
                    && one.rounds_freely()
                    && any_of(&mut words(one.sides().1)) & PRODUCT != 0;
            }
        }
        effects
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `%x` holds a buffer's address.
    fn of(body: &str) -> Effects {
        let body =
            format!(".reg .b64 %x; ld.param.u64 %p, [buffer]; cvta.to.global.u64 %x, %p; {body}");
        Effects::of(&body, std::iter::empty(), &["buffer"], &["table"])
    }

    #[test]
    fn an_index_is_no_pointer() {
        for body in [
            "ld.global.u64 %i, [%x]; shl.b64 %o, %i, 2; add.s64 %a, %x, %o; st.global.u32 [%a+4], 1;",
            "ld.param.u64 %n, [number]; mad.lo.s64 %a, %n, 4, %x; @%q st.u32 [%a], 1;",
            "mov.u64 %a, %x; $L1: ld.global.v2.u32 {%r, %s}, [%a]; add.s64 %a, %a, 8; bra $L1;",
            "mov.u64 %a, table; ld.global.u32 %r, [%a]; st.shared::cta.u32 [%r], 1;",
            "cvta.local.u64 %SP, %SPL; st.u32 [%SP], 1; call.uni __assertfail, (param0); atom.global.add.u32 %unread, [%x], 1;",
            "cp.async.ca.shared.global [%r], [%x], 16;",
        ] {
            assert_eq!(of(body), Effects::default(), "{body}");
        }
    }

    #[test]
    fn every_other_source_of_an_address_is_noticed() {
        for body in [
            "ld.global.u64 %t, [%x]; cvta.to.global.u64 %a, %t; ld.global.u32 %r, [%a];",
            "ld.global.v2.u64 {%t, %u}, [%x]; add.s64 %a, %x, %u; st.u32 [%a], 1;",
            "ld.param.u64 %a, [number+8]; atom.global.add.u32 %r, [%a], 1;",
            "{ L1:ld.shared.u64 %t, [%r]; } selp.b64 %a, %x, %t, %q; @!%q red.add.u32 [%a], 1;",
            "mov.b64 %t, {%low, %high}; add.s64 %a, %x, %t; st.global.u32 [%a], 1;",
            "mov.u64 %a, %x; $L1: ld.global.u64 %a, [%a]; bra $L1;",
            "ld.global.u64 %t, [%x]; cp.async.ca.shared.global [%r], [%t], 16;",
            "st.global.u32 [4096], 1;",
            "ld.global.u64 %a, [%x]; st.global.u32[%a], 1;",
            "call.uni _Z6helperPf, (param0);",
        ] {
            assert!(of(body).follows_pointers, "{body}");
        }
    }

    #[test]
    fn waits_caches_and_free_rounding_are_noticed() {
        assert!(
            of("membar.gl;").blocks_may_wait
                && of("ld.volatile.global.u32 %r, [%x];").blocks_may_wait
        );
        assert!(
            of("ld.relaxed.gpu.u32 %r, [%x];").blocks_may_wait
                && of("call (r), vprintf, (p);").prints
        );
        assert!(of("atom.global.add.u32 %r, [%x], 0; setp.lt.u32 %q, %r, 9;").blocks_may_wait);
        assert!(!of("ld.volatile.shared.u32 %r, [%s];").blocks_may_wait);
        assert!(of("ld.global.nc.f32 %f, [%x];").has_non_coherent_loads);
        assert!(of("tex.1d.v4.f32.s32 {%a, %b, %c, %d}, [%t, {%r}];").has_textures);
        assert!(of("mul.f32 %f, %a, %b; neg.f32 %g, %f; add.f32 %h, %c, %g;").leaves_rounding_open);
        assert!(
            !of("mul.rn.f32 %f, %a, %b; add.f32 %h, %c, %f; mul.f32 %i, %h, %h;")
                .leaves_rounding_open
        );
    }
}
