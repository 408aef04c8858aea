//! Whatever the attributes are given, they answer with tokens and never panic.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use quote::quote;

use crate::kernels::Kind;

/// Pieces of valid input, so that random sequences get past the first token, and awkward ones.
const WORDS: &str = r#"
    gpu dst x y n _ _gpu r#as self Self super crate as handles blas solver dnn cuda ptx image options
    file source include define instances requires raw unchecked static Option sign stream status unlinked map_err
    len grid link_name cfg expect on_device fn safe unsafe extern async move const mut ref pub impl
    where Device Stream Box pin boxed f32 u32 N 0 1 1usize 1u8 1.5 1e999 0xffffffffffffffffffff "C"
    b"x" c"x" 'c' 'a true , , , = = . .. ... :: : ; & * - ! ? # $ < > | -> => @
    x:&[f32] y:&mut[f32] gpu:&Device<0> crate=a::b source="" handles(blas) options=[""] #[len(y)]
"#;

fn kinds() -> impl Strategy<Value = Kind> {
    prop::sample::select(&[Kind::Kernel, Kind::Launcher][..])
}

fn tokens() -> impl Strategy<Value = TokenStream> {
    let words: Vec<_> = WORDS.split_whitespace().collect();
    let word = prop::sample::select(words).prop_map(|word| word.parse::<TokenStream>().unwrap());
    let delimiter = prop::sample::select(
        &[Delimiter::Parenthesis, Delimiter::Bracket, Delimiter::Brace, Delimiter::None][..],
    );
    let tree = word.prop_recursive(2, 8, 4, move |inner| {
        (delimiter.clone(), prop::collection::vec(inner, 0..4)).prop_map(|(delimiter, inside)| {
            TokenTree::from(Group::new(delimiter, inside.into_iter().collect())).into()
        })
    });
    prop::collection::vec(tree, 0..6).prop_map(|all| all.into_iter().collect())
}

/// The item is still there for its callers, whether or not it was refused.
fn keeps(output: &TokenStream, name: &str) -> bool {
    crate::syntax::any_token(output.clone(), &|token| crate::syntax::is_word(token, name))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn on_device_takes_any_arguments(args in tokens(), is_async: bool) {
        let asyncness = is_async.then(|| quote!(async));
        let item = quote!(#asyncness fn work(gpu: &Device<0>, (x, _): (u8, u8)) {});
        let output = crate::on_device::attribute(args, item);
        prop_assert!(keeps(&output, "work"));
    }

    #[test]
    fn on_device_takes_any_item(params in tokens(), body in tokens()) {
        let output = crate::on_device::attribute(quote!(), quote!(fn work(#params) { #body }));
        prop_assert!(keeps(&output, "work"));
        prop_assert!(!crate::on_device::attribute(quote!(), body).is_empty());
    }

    #[test]
    fn kernels_takes_any_arguments(args in tokens(), kind in kinds()) {
        let item = quote!(unsafe extern "C" { fn work(y: &mut [f32]); });
        let output = crate::kernels::attribute(kind, args, item);
        prop_assert!(keeps(&output, "work"));
    }

    #[test]
    fn kernels_takes_any_declaration(inner in tokens(), params in tokens(), kind in kinds()) {
        let item = quote!(unsafe extern "C" {
            fn work();
            #[grid(#inner)] fn first(y: &[f32], #[len(#inner)] n: u32);
            fn second(#params);
            #[instances(#inner)] #[requires(#inner)] fn third<T>(#[unchecked(#inner)] y: &[T]);
            #inner
        });
        let source = "__global__ void work(); __global__ void second(const float* x, int n);";
        for args in [quote!(source = A, unchecked), quote!(source = #source)] {
            prop_assert!(keeps(&crate::kernels::attribute(kind, args, item.clone()), "work"));
        }
    }
}
