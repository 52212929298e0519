use super::{MAX_TEXT, TooLong, format};

#[derive(Clone, Copy)]
enum Argument<'a> {
    /// The compiler extends narrow integers with zeros, whatever their sign.
    Int(i32),
    Long(i64),
    Double(f64),
    Text(&'a str),
}
use Argument::{Double, Int, Long, Text};

fn print(pattern: &str, arguments: &[Argument<'_>]) -> (String, Result<(), TooLong>) {
    let mut call = Vec::new();
    for argument in [Text(pattern)].iter().chain(arguments) {
        match *argument {
            Int(value) => call.extend(value.to_le_bytes()),
            Long(value) => call.extend(value.to_le_bytes()),
            Double(value) => call.extend(value.to_le_bytes()),
            Text(value) => call.extend(value.bytes().chain([0])),
        }
        call.resize(call.len().next_multiple_of(8), 0);
    }
    let mut text = Vec::new();
    let result = format(&call, &mut text);
    (String::from_utf8(text).unwrap(), result)
}

#[track_caller]
fn check(pattern: &str, arguments: &[Argument<'_>], expected: &str) {
    assert_eq!(print(pattern, arguments), (expected.to_owned(), Ok(())));
}

#[test]
fn integers_are_cut_to_their_length() {
    check("%d %u %x", &[Int(-1); 3], "-1 4294967295 ffffffff");
    check(
        "%hhd %hhu %hd %hX",
        &[Int(0x1_80ff); 4],
        "-1 255 -32513 80FF",
    );
    check(
        "%ld %zu",
        &[Long(i64::MIN), Long(-1)],
        "-9223372036854775808 18446744073709551615",
    );
    check(
        "[%+05d|%-4i|%#o|% .3d|%.d]",
        &[Int(8), Int(8), Int(8), Int(8), Int(0)],
        "[+0008|8   |010| 008|]",
    );
}

#[test]
fn floats_pointers_and_characters_are_as_in_c() {
    check(
        "%f %.2e %G %a %.1Lf",
        &[Double(1.5); 5],
        "1.500000 1.50e+00 1.5 0x1.8p+0 1.5",
    );
    check("%F %5g", &[Double(f64::INFINITY); 2], "INF   inf");
    check("%.70f", &[Double(0.5)], &format!("{:.70}", 0.5));
    check("%p", &[Long(0x7f00_1234_5678)], "0x7f0012345678");
    check(
        "[%c%3c%-3c%c] 100%%",
        &[Int(65), Int(66), Int(67), Int(0)],
        "[A  BC  \0] 100%",
    );
}

#[test]
fn a_string_takes_its_own_words_whatever_is_shown_of_it() {
    for string in ["", "1234567", "12345678", "a %s %n of more than two words"] {
        let arguments = [Text(string), Int(5)];
        check("%s|%d", &arguments, &format!("{string}|5"));
        check("%.2s|%d", &arguments, &format!("{string:.2}|5"));
        check("%40s|%d", &arguments, &format!("{string:>40}|5"));
    }
    check("%.*s", &[Int(i32::MAX), Text("all")], "all");
}

#[test]
fn stars_take_ints_with_their_signs() {
    check(
        "[%*d|%*d]",
        &[Int(4), Int(1), Int(-4), Int(2)],
        "[   1|2   ]",
    );
    check("[%*.*f]", &[Int(6), Int(1), Double(2.0)], "[   2.0]");
    check(
        "[%.*f|%*s]",
        &[Int(-1), Double(2.0), Int(-3), Text("a")],
        "[2.000000|a  ]",
    );
}

#[test]
fn percent_n_takes_its_argument_and_stores_nothing() {
    let target = std::cell::Cell::new(-1);
    let address = Long(target.as_ptr().expose_provenance() as i64);
    check("ab%n%hhn%d", &[address, address, Int(3)], "ab3");
    assert_eq!(target.get(), -1);
}

#[test]
fn what_cannot_be_converted_stays_as_written() {
    check("%d %s %*d %f", &[Int(1)], "1 %s %*d %f");
    check("%m %y %1$s %llld %d %", &[Int(1)], "%m %y %1$s %llld 1 %");
    check("%-08.", &[Int(1)], "%-08.");
}

#[test]
fn the_limits_end_a_call() {
    assert_eq!(print("%65536d", &[Int(1)]).0.len(), 65_536);
    for pattern in [
        "a%65537d",
        "a%.65537f",
        "a%99999999999999999999999s",
        "a%*d",
    ] {
        let result = print(pattern, &[Int(i32::MIN), Int(1)]);
        assert_eq!(result, ("a".to_owned(), Err(TooLong)), "{pattern}");
    }
    let (text, result) = print(&"%65536d".repeat(17), &[Int(1); 17]);
    assert_eq!((text.len(), result), (MAX_TEXT, Err(TooLong)));
}

#[test]
fn any_bytes_give_bounded_text() {
    const LIKELY: &[u8] = b"%%%%%**..-+ #0199hlLzdxfgascpn$\0\xff";
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let length = random.usize(..64);
        let call = Vec::from_iter((0..length).map(|_| LIKELY[random.usize(..LIKELY.len())]));
        let mut text = Vec::new();
        let result = format(&call, &mut text);
        assert!(text.len() <= MAX_TEXT, "{call:?}");
        let plain = call.iter().take_while(|&&byte| byte != 0 && byte != b'%');
        assert!(
            text.starts_with(&Vec::from_iter(plain.copied())),
            "{call:?}: {result:?}"
        );
    }
}
