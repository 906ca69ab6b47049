use proptest::prelude::*;
use windlass_api::Quantity;

use crate::support::seeded;

fn parse(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn every_spelling_is_exact_and_fractions_round_up() {
    let cases = [
        ("0", 0),
        ("-0", 0),
        ("+1.", 1000),
        (".5", 500),
        ("0.1m", 1),
        ("1n", 1),
        ("1e-400", 1),
        ("1.5Ki", 1_536_000),
        ("12E2", 1_200_000),
        ("1.0000000000000000000000000000000000000000000001", 1001),
    ];
    for (text, milli) in cases {
        assert_eq!(parse(text).milli(), milli, "{text}");
    }
    assert_eq!(parse("1E").units(), 10i64.pow(18));
    assert_eq!(parse("1100m").units(), 2);
}

#[test]
fn huge_amounts_are_capped_rather_than_wrapped() {
    for text in ["8Ei", "1e2000000000", &"9".repeat(500)] {
        assert_eq!((parse(text) + parse(text)).units(), i64::MAX, "{text}");
        assert_eq!(parse(text).milli(), i64::MAX);
    }
}

#[test]
fn near_misses_are_refused() {
    for text in ["", ".", "Gi", "1GB", "1gi", "1K", "1 Gi", "1,5", "1.2.3", "1e", "1e1.5", "-1"] {
        assert!(text.parse::<Quantity>().is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn parsing_agrees_with_rational_arithmetic(
        digits in 0..10u128.pow(9),
        decimals in 0..12u32,
        (suffix, over, under) in prop::sample::select(vec![
            ("n", 1u128, 1_000_000_000u128), ("u", 1, 1_000_000), ("m", 1, 1000), ("", 1, 1),
            ("k", 1000, 1), ("G", 1_000_000_000, 1), ("Ki", 1 << 10, 1), ("Gi", 1 << 30, 1),
            ("Ei", 1 << 60, 1), ("e3", 1000, 1), ("E-2", 1, 100),
        ]),
    ) {
        let (scale, width) = (10u128.pow(decimals), decimals as usize);
        let quantity = parse(&format!("{}.{:0width$}{suffix}", digits / scale, digits % scale));
        let capped = |exact: u128| i64::try_from(exact).unwrap_or(i64::MAX);
        prop_assert_eq!(quantity.milli(), capped((digits * over * 1000).div_ceil(under * scale)));
        prop_assert_eq!(quantity.units(), capped((digits * over).div_ceil(under * scale)));
    }

    #[test]
    fn a_number_means_the_same_as_its_text(milli in 0..100_000_000i64) {
        let text = format!("{}.{:03}", milli / 1000, milli % 1000);
        prop_assert_eq!(serde_json::from_str::<Quantity>(&text).unwrap().milli(), milli);
    }

    #[test]
    fn whatever_parses_has_a_digit(text in "[-+.0-9eEKMGimé ]{0,12}") {
        prop_assert!(text.parse::<Quantity>().is_err() || text.contains(char::is_numeric));
    }
}
