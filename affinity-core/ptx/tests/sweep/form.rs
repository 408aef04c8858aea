//! The forms that `forms.txt` lists, and a kernel for each.

use std::cell::Cell;
use std::fmt::Write;

use affinity_ptx::{Argument, Launch, Module};

use super::inputs::{self, CASES, bits};
use super::tensor;

pub const HEADER: &str = ".version 8.4\n.target sm_90\n.address_size 64\n";
pub const THREADS: u32 = 64;
pub const BLOCKS: u32 = CASES as u32 / THREADS;

pub struct Form {
    /// The result's, then the operands'.
    types: String,
    /// An opcode, or statements.
    pub text: String,
}

fn expand(line: &str, chosen: &[&str], forms: &mut Vec<Form>) {
    if let Some((before, rest)) = line.split_once('{') {
        let (choices, after) = rest.split_once('}').unwrap();
        for choice in choices.split(',') {
            expand(&format!("{before}{choice}{after}"), &[chosen, &[choice]].concat(), forms);
        }
        return;
    }
    let line = chosen
        .iter()
        .zip(1..)
        .fold(line.to_owned(), |line, (choice, n)| line.replace(&format!("${n}"), choice));
    let (types, text) = line.split_once(" : ").unwrap();
    forms.push(Form { types: types.to_owned(), text: text.to_owned() });
}

pub fn all() -> Vec<Form> {
    let mut forms = Vec::new();
    let lines =
        include_str!("forms.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.for_each(|line| expand(line, &[], &mut forms));
    forms
}

impl Form {
    pub fn result(&self) -> &str {
        self.types.split(' ').next().unwrap()
    }

    fn operands(&self) -> Vec<&str> {
        self.types.split(' ').skip(1).collect()
    }

    pub fn cases(&self) -> Vec<[u64; 4]> {
        inputs::cases(&self.operands())
    }

    /// A kernel in which each thread computes one case.
    pub fn kernel(&self, name: &str) -> String {
        let register =
            |ty| if ty == "pred" { ".pred".to_owned() } else { format!(".b{}", bits(ty).max(16)) };
        let mut text = format!(
            ".visible .entry {name}(.param .u64 cases, .param .u64 results) {{
            .shared .align 8 .b8 slots[512];
            .reg .pred p, q; .reg .b32 t, u, lane; .reg .b64 w, in, out, own; .reg {} d;
            mov.u32 t, %tid.x; mov.u32 u, %ctaid.x; mov.u32 lane, %laneid; mad.lo.u32 u, u, {THREADS}, t;
            ld.param.u64 in, [cases]; mad.wide.u32 in, u, 32, in;
            ld.param.u64 out, [results]; mad.wide.u32 out, u, 8, out;
            cvta.shared.u64 own, slots; mad.wide.u32 own, t, 8, own;\n",
            register(self.result())
        );
        let names = &["a", "b", "c", "e"][..self.operands().len()];
        for ((ty, name), at) in self.operands().into_iter().zip(names).zip([0, 8, 16, 24]) {
            let load = match ty {
                "pred" => format!("ld.b32 t, [in+{at}]; and.b32 t, t, 1; setp.ne.b32 {name}, t, 0"),
                _ => format!("ld{} {name}, [in+{at}]", register(ty)),
            };
            writeln!(text, ".reg {} {name}; {load};", register(ty)).unwrap();
        }
        let statements = match &self.text {
            opcode if tensor::is_tensor(opcode) => {
                tensor::statements(opcode, self.result() == "b64")
            }
            statements if statements.contains(' ') => statements.clone(),
            opcode => format!("{opcode} d, {}", names.join(", ")),
        };
        let store = match self.result() {
            "pred" => "selp.b32 t, 1, 0, d; st.b32 [out], t".to_owned(),
            ty => format!("st{} [out], d", register(ty)),
        };
        format!("{text}{statements};\n{store};\n}}\n")
    }

    /// What the interpreter makes of each case.
    pub fn interpret(&self) -> Vec<u64> {
        let cells = |words: &[u64]| {
            words.iter().flat_map(|word| word.to_le_bytes()).map(Cell::new).collect::<Vec<_>>()
        };
        let (cases, results) = (cells(self.cases().as_flattened()), cells(&vec![0; CASES]));
        let arguments = [
            Argument::buffer("cases", 1 << 20, &cases, 8),
            Argument::buffer_mut("results", 2 << 20, &results, 8),
        ];
        let launch = Launch::new(&self.text, [BLOCKS, 1, 1], [THREADS, 1, 1], &arguments);
        Module::parse(&(HEADER.to_owned() + &self.kernel("sweep")))
            .and_then(|module| module.kernel("sweep")?.run(&launch, &mut String::new()))
            .unwrap_or_else(|error| panic!("{error}"));
        results
            .as_chunks()
            .0
            .iter()
            .map(|word| u64::from_le_bytes(word.each_ref().map(Cell::get)))
            .collect()
    }
}
