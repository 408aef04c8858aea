//! A kernel's parameters as declared, and their comparison with the compiled kernel's.

use super::cpp_types;
use super::names::Symbol;
use crate::ptx::listing::{Entry, Number};
use crate::{Error, ErrorKind};

/// One declared parameter.
pub struct Param {
    pub(super) name: &'static str,
    /// The size of the scalar, or of one of the buffer's elements.
    pub(super) element: usize,
    pub(super) is_buffer: bool,
    /// Names the type of the scalar, or of the buffer's elements. `None` if its check is waived.
    data: Option<fn() -> &'static str>,
}

impl Param {
    /// A value passed by copy.
    pub const fn scalar<T>(name: &'static str) -> Self {
        Self {
            name,
            element: size_of::<T>(),
            is_buffer: false,
            data: Some(std::any::type_name::<T>),
        }
    }

    /// A buffer, passed as its address.
    pub const fn buffer<T>(name: &'static str) -> Self {
        Self { is_buffer: true, ..Self::scalar::<T>(name) }
    }

    /// The same parameter, with only its size to be compared.
    #[must_use]
    pub const fn of_any_type(self) -> Self {
        Self { data: None, ..self }
    }

    /// The last name in the path of its type.
    pub(super) fn data(&self) -> &'static str {
        self.data.and_then(|name| name().rsplit("::").next()).unwrap_or_default()
    }

    /// Whether it may stand for a type as a demangled symbol spells it.
    fn fits(&self, c_type: &str) -> bool {
        let data = c_type.replace('*', "").replace(" const", "").replace(" restrict", "");
        let (name, lanes) = match self.data().trim_matches(['[', ']']).split_once("; ") {
            Some(array) => array,
            None => (self.data(), ""),
        };
        c_type.contains('*') == self.is_buffer && cpp_types::can_stand_for(name, lanes, data.trim())
    }

    /// Why it cannot stand for a pointer to structs of this size, which is 0 for any other parameter.
    pub(super) fn other_element(&self, bytes: usize) -> Option<String> {
        let Self { name, element, is_buffer, data } = *self;
        let data = data.filter(|_| is_buffer && bytes != 0 && bytes != element)?();
        Some(format!(
            "takes a pointer to structs of {bytes} bytes for `{name}`, but is declared with `{data}`, which has {element}; \
             write a type of that size, or if it differs on purpose, mark the parameter `#[unchecked(type)]`"
        ))
    }

    /// Why it cannot stand for a parameter that PTX declares as this sort of number.
    fn clash(&self, found: Number) -> Option<String> {
        let (name, data) = (self.name, self.data());
        let bits = data.strip_prefix(['i', 'u']);
        let is_integer = bits.is_some_and(|bits| bits == "size" || bits.parse::<u8>().is_ok());
        let sort = match found {
            _ if self.is_buffer => return None,
            Number::Float if is_integer => "a float",
            Number::Integer if data == "f32" || data == "f64" => "an integer or a pointer",
            _ => return None,
        };
        Some(format!(
            "takes {sort} for `{name}`, but is declared with `{data}` (to pass its bits on purpose, mark it \
             `#[unchecked(type)]`)"
        ))
    }
}

/// An error if the declaration of kernel `name` has a [`difference`].
pub(super) fn check(
    name: &str,
    params: &[Param],
    entry: Option<&Entry>,
    sizes: Option<&[usize]>,
) -> crate::Result<()> {
    difference(params, entry, sizes).map_or(Ok(()), |why| {
        let message =
            format!("kernel `{name}` {why}; make the declaration in `#[kernels]` match the kernel");
        Err(Error::new(ErrorKind::Kernel, message))
    })
}

/// How a declaration differs from its kernel, going by the PTX and by the driver's `sizes`.
fn difference(params: &[Param], entry: Option<&Entry>, sizes: Option<&[usize]>) -> Option<String> {
    let count = sizes.map(<[usize]>::len).or(entry.map(|entry| entry.params.len()));
    if let Some(count) = count.filter(|&count| count != params.len()) {
        return Some(format!("has {count} parameters, but is declared with {}", params.len()));
    }
    params.iter().enumerate().find_map(|(index, param)| {
        let compiled = entry.and_then(|entry| entry.params.get(index));
        let in_ptx = compiled.and_then(|compiled| compiled.bytes);
        let size = sizes.map(|sizes| sizes[index]).or(in_ptx);
        let (name, declared) =
            (param.name, if param.is_buffer { size_of::<u64>() } else { param.element });
        if let Some(size) = size.filter(|&size| size != declared) {
            return Some(format!(
                "takes {size} bytes for `{name}`, but is declared with {declared}"
            ));
        }
        param.clash(compiled?.number?)
    })
}

/// The one kernel of those with the same name that takes these parameters.
pub(super) fn overload<'a>(
    named: Vec<&'a Symbol>,
    params: &[Param],
) -> Result<Option<&'a Symbol>, String> {
    if named.len() < 2 {
        return Ok(named.into_iter().next());
    }
    let list = |symbol: &Symbol| {
        let signature = symbol.signature();
        let list = signature.trim_end_matches(')').rsplit_once('(').unwrap_or_default().1;
        list.split(',').filter(|c_type| !c_type.is_empty()).map(str::to_owned).collect::<Vec<_>>()
    };
    let fits = |symbol: &&&Symbol| {
        let types = list(symbol);
        types.len() == params.len()
            && params.iter().zip(&types).all(|(param, found)| param.fits(found))
    };
    if let [only] = named.iter().filter(fits).collect::<Vec<_>>()[..] {
        return Ok(Some(only));
    }
    let each = named.iter().map(|one| format!("\"{}\" for `{}`", one.mangled, one.signature()));
    Err(format!(
        "is overloaded, and the declaration does not single out one; give its symbol in `#[link_name = ..]`: {}",
        each.collect::<Vec<_>>().join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parameters_choose_among_overloads() {
        let overloads = [
            "_Z1kPy",
            "_Z1kPj",
            "_Z1kPx",
            "_Z1kPxi",
            "_Z1kP6float4",
            "_Z1kPf",
            "_Z1kP7__half2",
            "_Z1kP6__half",
            "_Z1kPc",
        ];
        let symbols = overloads.map(|symbol| Symbol::new(symbol.to_owned()));
        let declarations: [&[Param]; 9] = [
            &[Param::buffer::<u64>("x")],
            &[Param::buffer::<u32>("x")],
            &[Param::buffer::<i64>("x")],
            &[Param::buffer::<i64>("x"), Param::scalar::<i32>("n")],
            &[Param::buffer::<[f32; 4]>("x")],
            &[Param::buffer::<f32>("x")],
            &[Param::buffer::<[half::f16; 2]>("x")],
            &[Param::buffer::<half::f16>("x")],
            &[Param::buffer::<i8>("x")],
        ];
        let chosen = declarations
            .map(|params| &*overload(symbols.iter().collect(), params).unwrap().unwrap().mangled);
        assert_eq!(chosen, overloads);
        assert!(overload(symbols.iter().collect(), &[Param::scalar::<f32>("x")]).is_err());
    }
}
