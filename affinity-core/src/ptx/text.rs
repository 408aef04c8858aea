//! The words of PTX.

pub(super) fn without_comments(mut ptx: &str) -> String {
    let mut code = String::new();
    while let Some((before, after)) = ptx.split_once('/') {
        code.push_str(before);
        let (end, in_place) = match after.as_bytes().first() {
            Some(b'/') => ("\n", '\n'),
            Some(b'*') => ("*/", ' '),
            _ => ("", '/'),
        };
        code.push(in_place);
        ptx = after.split_once(end).map_or("", |(_, rest)| rest);
    }
    code + ptx
}

/// Names, numbers and directives. An instruction is one word with its modifiers.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split(|c: char| !c.is_alphanumeric() && !"_$%.".contains(c))
        .filter(|word| !word.is_empty())
}
