//! The statements around a tensor-core instruction, which give it operands and make one result of its registers.
//!
//! With a result of `b64`, float operands have two significant bits and either sign, so every sum is exact, and all
//! registers are hashed. With `f32` they are positive and have all their bits, and the result is the first element.

use super::inputs::bits;

pub fn is_tensor(text: &str) -> bool {
    ["mma.", "wmma.", "ldmatrix.", "stmatrix."].iter().any(|name| text.starts_with(name))
}

/// `t` is the state of a generator. Each warp has three areas of 1 KiB from `area` on, and a lane 32 bytes of each from `mine` on.
const PROLOGUE: &str = "
    .shared .align 32 .b8 areas[6144]; .reg .b32 area, mine, x; .reg .b16 low, high;
    shr.u32 x, t, 5; mov.u32 area, areas; mad.lo.u32 area, x, 3072, area; mad.lo.u32 mine, lane, 32, area;
    mad.lo.u32 t, u, 0x9e3779b9, a;";
const SYNC: &str = "bar.warp.sync -1;";

struct Writer {
    lines: Vec<String>,
    is_exact: bool,
}

fn width(ty: &str) -> usize {
    if ty.starts_with('e') { 8 } else { bits(ty) as usize }
}

fn list(registers: &[String]) -> String {
    format!("{{{}}}", registers.join(", "))
}

impl Writer {
    fn registers(&mut self, ty: &str, count: usize) -> Vec<String> {
        let name = format!("r{}_", self.lines.len());
        self.lines.push(format!(".reg .b{} {name}<{count}>;", width(ty).max(32)));
        (0..count).map(|index| format!("{name}{index}")).collect()
    }

    fn random(&mut self, ty: &str, count: usize) -> Vec<String> {
        // The random bits and the set ones: of exact values, then of the others.
        let masks: [(u32, u32); 2] = match ty {
            "f16" => [(0x8600_8600, 0x3800_3800), (0x0fff_0fff, 0x3000_3000)],
            "bf16" => [(0x80c0_80c0, 0x3f00_3f00), (0x01ff_01ff, 0x3e00_3e00)],
            "tf32" | "f32" | "f64" => [(0x80c0_0000, 0x3f00_0000), (0x01ff_ffff, 0x3e00_0000)],
            "e4m3" => [(0x8c8c_8c8c, 0x3030_3030), (0x1f1f_1f1f, 0x2020_2020)],
            "e5m2" => [(0x8686_8686, 0x3838_3838), (0x0f0f_0f0f, 0x3030_3030)],
            // Every other one is near the greatest, so that sums overflow.
            "s32" => [(0x0001_ffff, 0x7ffe_0000); 2],
            _ => [(u32::MAX, 0); 2],
        };
        let registers = self.registers(ty, count);
        for (index, register) in registers.iter().enumerate() {
            let is_plain = ty == "s32" && index % 2 == 1;
            let (random, set) =
                if is_plain { (u32::MAX, 0) } else { masks[usize::from(!self.is_exact)] };
            let assign = if ty == "f64" { "cvt.f64.f32" } else { "mov.b32" };
            self.lines.push(format!(
                "mad.lo.u32 t, t, 0x2c9277b5, 0xac564b05; shr.u32 x, t, 15; xor.b32 x, x, t;
                and.b32 x, x, {random}; or.b32 x, x, {set}; {assign} {register}, x;"
            ));
        }
        registers
    }

    fn fill(&mut self, area: usize, ty: &str) {
        let size = width(ty).max(32);
        for (index, register) in self.random(ty, 256 / size).iter().enumerate() {
            self.lines.push(format!(
                "st.shared.b{size} [mine+{}], {register};",
                1024 * area + index * size / 8
            ));
        }
        self.lines.push(SYNC.to_owned());
    }

    /// The words of an area, of which a lane has every 32nd.
    fn words(&mut self, area: usize) -> Vec<String> {
        let registers = self.registers("b32", 8);
        self.lines.push(format!("{SYNC} mad.lo.u32 x, lane, 4, area;"));
        let load = |(index, register)| {
            format!("ld.shared.b32 {register}, [x+{}];", 1024 * area + 128 * index)
        };
        self.lines.extend(registers.iter().enumerate().map(load));
        registers
    }

    fn finish(mut self, ty: &str, registers: &[String]) -> String {
        let (first, widen) = (&registers[0], if ty == "f64" { "mov.b64" } else { "cvt.u64.u32" });
        self.lines.push(match ty {
            _ if self.is_exact => "mov.b64 d, 0".to_owned(),
            "f16" => format!("mov.b32 {{low, high}}, {first}; cvt.f32.f16 d, low"),
            _ => format!("mov.b32 d, {first}"),
        });
        let hash = |register| format!("; {widen} w, {register}; mad.lo.u64 d, d, 0x100000001b3, w");
        self.lines.extend(registers.iter().filter(|_| self.is_exact).map(hash));
        self.lines.join("\n")
    }
}

pub fn statements(opcode: &str, is_exact: bool) -> String {
    let mut writer = Writer { lines: vec![PROLOGUE.to_owned()], is_exact };
    let words: Vec<_> = opcode.split('.').collect();
    if let Some(count) = words.iter().find_map(|word| word.strip_prefix('x')?.parse().ok()) {
        writer.fill(0, "b32");
        let registers = writer.random("b32", count);
        writer.lines.push(
            "mad.lo.u32 x, lane, 7, 3; rem.u32 x, x, 64; mad.lo.u32 x, x, 16, area;".to_owned(),
        );
        if words[0] == "ldmatrix" {
            writer.lines.push(format!("{opcode} {}, [x];", list(&registers)));
            return writer.finish("b32", &registers);
        }
        writer.lines.push(format!("{opcode} [x], {};", list(&registers)));
        let registers = writer.words(0);
        return writer.finish("b32", &registers);
    }
    let shape = words.iter().find(|word| word.starts_with('m') && word.contains('k')).unwrap();
    let sizes: Vec<usize> =
        shape[1..].split(['n', 'k']).map(|size| size.parse().unwrap()).collect();
    let types: Vec<_> = words
        .iter()
        .copied()
        .filter(|word| word != shape && word.contains(char::is_numeric))
        .collect();
    let types =
        if let [result, addend] = types[..] { vec![result, "f16", "f16", addend] } else { types };
    let elements =
        [(0, 1), (0, 2), (1, 2), (0, 1)].map(|(rows, columns)| sizes[rows] * sizes[columns]);
    let count = |index: usize| (elements[index] * width(types[index]).min(32) / 1024).max(1);
    let result = writer.registers(types[0], count(0));
    if words[0] == "mma" {
        let operands = [1, 2, 3].map(|index| list(&writer.random(types[index], count(index))));
        writer.lines.push(format!("{opcode} {}, {};", list(&result), operands.join(", ")));
        return writer.finish(types[0], &result);
    }
    let layouts: Vec<_> = words.iter().filter(|word| ["row", "col"].contains(word)).collect();
    let operands = [(1, 'a'), (2, 'b'), (3, 'c')].map(|(index, name)| {
        let (ty, layout) = (types[index], layouts[(index - 1) % 2]);
        writer.fill(index - 1, ty);
        let registers =
            list(&writer.registers(ty, if ty == "f16" && name != 'c' { 8 } else { count(index) }));
        writer.lines.push(format!(
            "wmma.load.{name}.sync.aligned.{layout}.{shape}.shared.{ty} {registers}, [area+{}];",
            1024 * (index - 1)
        ));
        registers
    });
    let (result, layout, ty) = (list(&result), layouts[1], types[0]);
    writer.lines.push(format!(
        "{opcode} {result}, {}; {SYNC} wmma.store.d.sync.aligned.{layout}.{shape}.shared.{ty} [area+2048], {result};",
        operands.join(", ")
    ));
    let registers = writer.words(2);
    writer.finish(if ty == "f64" { "b32" } else { ty }, &registers)
}
