//! Kernels' names, as their source spells them.

use std::borrow::Cow;
use std::fmt;

/// The most characters of a name that is shown with all of its template arguments.
const LONGEST_BRIEF: usize = 72;

/// A C++ symbol as its source spells it. Any other name is returned as it is.
pub(crate) fn demangled(symbol: &str) -> String {
    /// Substitutions let a short symbol stand for a huge name.
    struct Bounded(String);
    impl fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            (self.0.len() <= 1 << 16).then_some(()).ok_or(fmt::Error)
        }
    }
    let demangle = || {
        let (ascii, stand_ins) = in_ascii(symbol)?;
        let (parsed, mut name) = (cpp_demangle::Symbol::new(&*ascii), Bounded(String::new()));
        let written = parsed
            .ok()?
            .structured_demangle(&mut name, &Default::default());
        written.ok()?;
        // A stand-in is missing if the symbol's lengths cut a letter in two.
        stand_ins.iter().try_fold(name.0, |name, (real, stand_in)| {
            name.contains(stand_in)
                .then(|| name.replace(stand_in, real))
        })
    };
    let name = symbol.starts_with("_Z").then(demangle).flatten();
    name.unwrap_or_else(|| symbol.into())
}

/// Letters of a symbol, and the ASCII that stands for them.
type StandIns<'a> = Vec<(&'a str, String)>;

/// The demangler knows only ASCII, and a symbol counts its identifiers in bytes. So each run of other
/// letters gets a stand-in of its own length, which the symbol does not contain.
fn in_ascii(symbol: &str) -> Option<(Cow<'_, str>, StandIns<'_>)> {
    let marks = ('a'..='z').chain('A'..='Z').chain('0'..='9');
    let mut marks = marks
        .map(|it| format!("${it}"))
        .filter(|it| !symbol.contains(it));
    let mut runs = Vec::from_iter(
        symbol
            .split(|c: char| c.is_ascii())
            .filter(|it| !it.is_empty()),
    );
    // One run may be part of another.
    runs.sort_unstable_by_key(|run| (std::cmp::Reverse(run.len()), *run));
    runs.dedup();
    let (mut ascii, mut stand_ins) = (Cow::from(symbol), Vec::new());
    for run in runs {
        let stand_in = marks.next()? + &"_".repeat(run.len() - 2);
        ascii = ascii.replace(run, &stand_in).into();
        stand_ins.push((run, stand_in));
    }
    Some((ascii, stand_ins))
}

/// Whether the angle bracket at `at` is part of a comparison, a shift or an arrow. The demangler puts the
/// operands of the first two in parentheses.
fn is_operator(text: &str, at: usize) -> bool {
    let (before, after) = text.split_at(at);
    let signs = ['<', '>', '='];
    let is_between_operands = before.trim_end_matches(signs).ends_with(')')
        && after.trim_start_matches(signs).starts_with('(');
    is_between_operands || before.ends_with('-')
}

/// A demangled function's name, and the types of its parameters.
pub(crate) fn split(function: &str) -> Option<(&str, Vec<&str>)> {
    // Compilers add a suffix to the symbol of a kernel that is private to its file.
    let function = function.split(" [clone ").next()?;
    let inside = function.strip_suffix(')')?;
    let (mut depth, mut end, mut types) = (0, inside.len(), Vec::new());
    for (at, c) in inside.char_indices().rev() {
        match c {
            ',' | '(' if depth == 0 => {
                types.insert(0, inside[at + 1..end].trim());
                end = at;
                if c == '(' {
                    return Some((&inside[..at], types));
                }
            }
            '<' | '>' if is_operator(inside, at) => {}
            ')' | '>' => depth += 1,
            '(' | '<' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// A demangled function without its parameters and return type, such as `image::scale<float>`.
pub(crate) fn short(function: &str) -> &str {
    let Some((name, _)) = split(function) else {
        return function;
    };
    // A template's return type may be any spelling of `void`, such as `enable_if<…>::type`.
    let mut depth = 0;
    for (at, c) in name.char_indices().rev() {
        match c {
            ' ' if depth == 0 => return &name[at + 1..],
            '<' | '>' if is_operator(name, at) => {}
            ')' | '>' => depth += 1,
            '(' | '<' => depth -= 1,
            _ => {}
        }
    }
    name
}

/// A demangled function without its template arguments either, such as `image::scale`.
pub(crate) fn template(function: &str) -> &str {
    let name = short(function);
    name.split_once('<').map_or(name, |(template, _)| template)
}

/// A symbol's name for a timeline or a table of times: short, and without template arguments that are long.
pub(crate) fn brief(symbol: &str) -> String {
    let whole = demangled(symbol);
    let name = short(&whole).replace("(anonymous namespace)::", "");
    match name.split_once('<') {
        Some((template, _)) if name.chars().count() > LONGEST_BRIEF => format!("{template}<…>"),
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The names are those that llvm-cxxfilt gives.
    #[test]
    fn only_cpp_names_are_demangled() {
        for (symbol, name) in [
            ("_Z4axpyfPKfPfi", "axpy(float, float const*, float*, int)"),
            ("_Z7größePf", "größe(float*)"),
            ("_ZN6行列6加算I3行EEvPT_", "void 行列::加算<行>(行*)"),
            ("_Z4$aéi", "$aé(int)"),
            ("f", "f"),
            ("_Z999", "_Z999"),
            ("_Z1é", "_Z1é"),
        ] {
            assert_eq!(demangled(symbol), name);
        }
    }

    #[test]
    fn commas_inside_a_type_do_not_part_it() {
        let function = "void (anonymous namespace)::k<int, 2>(Pair<int, float>, void (*)(int, int), float const*)";
        let types = vec!["Pair<int, float>", "void (*)(int, int)", "float const*"];
        assert_eq!(
            split(function),
            Some(("void (anonymous namespace)::k<int, 2>", types))
        );
    }

    #[test]
    fn an_operator_is_no_bracket() {
        for operator in ["<", ">", "<=", ">>"] {
            let chosen = format!("If<((sizeof (T)){operator}(2)), int, long>::type");
            let function = format!("void k<int>({chosen}, float)");
            let types = vec![&*chosen, "float"];
            assert_eq!(split(&function), Some(("void k<int>", types)));
        }
    }

    #[test]
    fn a_brief_name_has_no_return_type_parameters_or_long_arguments() {
        let long = format!("_ZN1a1kI80{}EEvv", "x".repeat(80));
        for (symbol, name) in [
            ("_ZN12_GLOBAL__N_11kIfLi2EEEvPT_", "k<float, 2>"),
            ("_Z1kIfEN2IfIT_iE4typeEi", "k<float>"),
            ("_ZL1ki.intern.1234", "k"),
            (&long, "a::k<…>"),
            ("plain", "plain"),
        ] {
            assert_eq!(brief(symbol), name);
        }
    }
}
