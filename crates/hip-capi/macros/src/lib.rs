//! `#[export]`, which only hip-capi can use, and hsa-capi's `#[export_hsa]`.

use proc_macro::TokenStream;
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::{ItemFn, Meta, ReturnType, Token, parse_macro_input};

/// Exports a function to C under its own name, with the listed properties.
///
/// | Property | Meaning | Without it |
/// |---|---|---|
/// | `capture = Immediate` | A capture forbids it, since it takes effect outside any stream and a replay would not repeat it. | It is allowed. |
/// | `capture = ImmediateIfStrict` | The same, in HIP 7 only. | |
/// | `capture = Synchronize` | A capture forbids it, since it waits for all streams. | |
/// | `capture = BlockingTransfer` | A capture forbids it, since it is a copy or fill that takes no stream. | |
/// | `after_fork` | A forked child may call it, so it must take no lock there. | The child is refused. |
/// | `waits` | A program learns from it that work has finished, so tools hear of that work first. | Tools may hear later. |
/// | `quiet` | It leaves the thread's last error alone. | It sets the last error. |
/// | `also = hipOther` | Another of HIP's functions is the same in all but its name. | |
///
/// A function that returns `Result` gives C a `hipError_t`, and runs inside `entry::call`, or
/// `entry::quietly` if it is `quiet`. Any other is exported as it is, and can pass its properties,
/// `THIS`, to those two itself.
///
/// `also = hipOther` exports a second function with the same body, which messages and tools know by
/// that name. Each has its own copy of any static in the body.
#[proc_macro_attribute]
pub fn export(properties: TokenStream, function: TokenStream) -> TokenStream {
    let properties =
        parse_macro_input!(properties with Punctuated::<Meta, Token![,]>::parse_terminated);
    let ItemFn {
        attrs,
        vis,
        sig,
        block,
        ..
    } = parse_macro_input!(function);
    let (parameters, statements) = (&sig.inputs, &block.stmts);
    let mut names = vec![sig.ident.to_token_stream()];
    let returned = match &sig.output {
        ReturnType::Type(_, returned) => returned.to_token_stream().to_string(),
        ReturnType::Default => String::new(),
    };
    let returns_code = returned == "Result" || returned == "HipError";

    let (mut fields, mut wrapper) = (Vec::new(), quote!(call));
    // The watcher takes the defaults for a function that has no record.
    let mut needs_record = !returns_code;
    for property in &properties {
        let key = property.path();
        let value = match property {
            Meta::Path(_) => quote!(true),
            Meta::NameValue(pair) => pair.value.to_token_stream(),
            Meta::List(_) => quote!(compile_error!("write `property = value`")),
        };
        needs_record |= key.is_ident("waits");
        if key.is_ident("quiet") {
            wrapper = quote!(quietly);
        } else if key.is_ident("also") {
            names.push(value);
        } else if key.is_ident("capture") {
            fields.push(quote!(capture: crate::entry::InCapture::#value));
        } else {
            fields.push(quote!(#key: #value));
        }
    }

    let (output, body) = match returned == "Result" {
        true => (
            quote!(-> crate::abi::HipError),
            quote!(crate::entry::#wrapper(THIS, || -> Result #block)),
        ),
        false => (sig.output.to_token_stream(), quote!(#(#statements)*)),
    };
    let functions = names.iter().map(|name| {
        let (text, symbol) = (name.to_string(), format!("{name}.properties"));
        let record = needs_record.then(|| {
            quote! {
                #[unsafe(export_name = #symbol)]
                static PROPERTIES: crate::entry::Properties = THIS;
            }
        });
        quote! {
            #(#attrs)*
            #[unsafe(no_mangle)]
            #vis extern "C" fn #name(#parameters) #output {
                #[allow(dead_code)]
                const THIS: crate::entry::Properties = crate::entry::Properties {
                    #(#fields,)*
                    returns_code: #returns_code,
                    ..crate::entry::Properties::named(#text)
                };
                #record
                #body
            }
        }
    });
    quote!(#(#functions)*).into()
}

/// Makes a function of hsa-capi's the body of the HSA library's export of the same name.
///
/// One that returns `Result` gives C an `hsa_status_t`, and runs inside `entry::call`. That supplies its first
/// parameter, the started system, which C does not pass. Any other is exported as it is.
#[proc_macro_attribute]
pub fn export_hsa(_: TokenStream, function: TokenStream) -> TokenStream {
    let ItemFn {
        attrs, sig, block, ..
    } = parse_macro_input!(function);
    let (text, symbol) = (sig.ident.to_string(), format!("{}.body", sig.ident));
    let function = match sig.output.to_token_stream().to_string() == "-> Result" {
        true => {
            let (name, system, parameters) =
                (&sig.ident, sig.inputs.first(), sig.inputs.iter().skip(1));
            quote! {
                fn #name(#(#parameters),*) -> crate::abi::Status {
                    crate::entry::call(#text, |#system| -> Result #block)
                }
            }
        }
        false => quote!(#sig #block),
    };
    quote!(#(#attrs)* #[unsafe(export_name = #symbol)] extern "C" #function).into()
}
